//! Estimates token counts, and imitates the providers' prefix caches.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Cursor;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::Reply;
use super::prompt::{BlockKind, InvalidRequest, Prompt, PromptBlock};

const MIN_CACHED_TOKENS: u64 = 1024;
const OPENAI_CACHE_STEP: u64 = 128;
const PIXELS_PER_TOKEN: u64 = 750;
const BLOCK_OVERHEAD: u64 = 3;

/// The token counts of one request. `input` includes the tokens that were read from or written to the cache.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
}

/// A prompt up to and including one block.
pub(super) struct PromptPrefix {
    hash: u64,
    tokens: u64,
    has_cache_mark: bool,
}

/// Counts one token for every four ASCII characters, and one for each other character.
fn text_tokens(text: &str) -> u64 {
    let ascii = text.bytes().filter(u8::is_ascii).count();
    (ascii.div_ceil(4) + text.chars().count() - ascii) as u64
}

fn block_tokens(block: &PromptBlock) -> Result<u64, InvalidRequest> {
    if block.kind != BlockKind::Image {
        return Ok(text_tokens(&block.text) + BLOCK_OVERHEAD);
    }
    let size = BASE64_STANDARD.decode(&block.text).ok().and_then(|file| {
        image::ImageReader::new(Cursor::new(file)).with_guessed_format().ok()?.into_dimensions().ok()
    });
    let (width, height) = size.ok_or("Could not process image")?;
    Ok((u64::from(width) * u64::from(height)).div_ceil(PIXELS_PER_TOKEN))
}

pub(super) fn reply_tokens(reply: &Reply) -> u64 {
    let calls = reply
        .calls
        .iter()
        .map(|call| text_tokens(&call.name) + text_tokens(&call.arguments) + BLOCK_OVERHEAD);
    text_tokens(&reply.text) + calls.sum::<u64>()
}

/// Returns the prefix that ends at each block of the prompt. Fails if an image cannot be decoded.
pub(super) fn prefixes(prompt: &Prompt) -> Result<Vec<PromptPrefix>, InvalidRequest> {
    let mut hasher = DefaultHasher::new();
    prompt.model.hash(&mut hasher);
    let mut tokens = 0;
    let prefix = |block: &PromptBlock| {
        (block.kind, &block.text).hash(&mut hasher);
        tokens += block_tokens(block)?;
        Ok(PromptPrefix { hash: hasher.finish(), tokens, has_cache_mark: block.has_cache_mark })
    };
    prompt.blocks.iter().map(prefix).collect()
}

/// The hashes of the cached prefixes. Entries never expire.
#[derive(Default)]
pub(super) struct PrefixCache(HashSet<u64>);

impl PrefixCache {
    fn longest_hit(&self, prefixes: &[PromptPrefix]) -> u64 {
        prefixes.iter().rfind(|prefix| self.0.contains(&prefix.hash)).map_or(0, |prefix| prefix.tokens)
    }

    fn store<'a>(&mut self, prefixes: impl Iterator<Item = &'a PromptPrefix>) {
        self.0.extend(prefixes.filter(|prefix| prefix.tokens >= MIN_CACHED_TOKENS).map(|prefix| prefix.hash));
    }

    /// Caches as OpenAI does. Every prefix is stored automatically, and writes are not charged.
    pub fn automatic(&mut self, prefixes: &[PromptPrefix]) -> Usage {
        let cache_read = self.longest_hit(prefixes) / OPENAI_CACHE_STEP * OPENAI_CACHE_STEP;
        self.store(prefixes.iter());
        Usage { input: total(prefixes), cache_read, ..Usage::default() }
    }

    /// Caches as Anthropic does. Only prefixes with a cache mark are stored, and nothing after the last mark
    /// is read.
    pub fn marked(&mut self, prefixes: &[PromptPrefix]) -> Usage {
        let end =
            prefixes.iter().rposition(|prefix| prefix.has_cache_mark && prefix.tokens >= MIN_CACHED_TOKENS);
        let cacheable = &prefixes[..end.map_or(0, |end| end + 1)];
        let cache_read = self.longest_hit(cacheable);
        self.store(cacheable.iter().filter(|prefix| prefix.has_cache_mark));
        Usage { input: total(prefixes), cache_read, cache_write: total(cacheable) - cache_read, output: 0 }
    }
}

fn total(prefixes: &[PromptPrefix]) -> u64 {
    prefixes.last().map_or(0, |prefix| prefix.tokens)
}
