//! Model providers, retries, usage and prices.
