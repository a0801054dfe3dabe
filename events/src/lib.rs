//! The event log: vocabulary, writer, reader, masking and the fold.
