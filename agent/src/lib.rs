//! The step loop, its prompts and its tools.
