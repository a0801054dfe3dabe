//! Measures the parts of a prompt from its recorded blocks.

use events::{BlockKind, LlmCall, PromptBlock};

/// The sizes that the blocks of one prompt show. A size is `None` if the log does not have those blocks.
#[derive(Debug, Default, PartialEq)]
pub(super) struct BlockSizes {
    pub text_bytes: Option<usize>,
    pub system_bytes: Option<usize>,
    pub tools_bytes: Option<usize>,
    pub images: Option<usize>,
}

impl BlockSizes {
    /// `logs_tools` says that the run's format records tool definitions, so that a prompt without any had none.
    pub fn of(call: &LlmCall, logs_tools: bool) -> Self {
        let blocks = &call.prompt;
        if blocks.is_empty() {
            return Self::default();
        }
        let bytes = |is_counted: fn(&PromptBlock) -> bool| -> Option<usize> {
            blocks
                .iter()
                .filter(|block| is_counted(block))
                .map(|block| Some(block.text.as_ref()?.len()))
                .sum()
        };
        // A model that reads only text is sent no image, although the log has the image's block.
        let sent_images = call.sizes.image_bytes != Some(0);
        Self {
            text_bytes: bytes(|block| block.kind != BlockKind::Image),
            system_bytes: bytes(|block| block.kind == BlockKind::Text && block.role == "system"),
            tools_bytes: bytes(|block| block.kind == BlockKind::Tools)
                .filter(|bytes| logs_tools || *bytes > 0),
            images: Some(blocks.iter().filter(|block| sent_images && block.kind == BlockKind::Image).count()),
        }
    }
}

#[cfg(test)]
mod tests {
    use events::{Body, Event, LlmRequested, PromptSizes, Run};

    use super::*;

    fn measure(prompt: Vec<PromptBlock>, image_bytes: Option<u32>) -> [Option<usize>; 4] {
        let sizes = PromptSizes { image_bytes, ..PromptSizes::default() };
        let body = Body::LlmRequested(LlmRequested { prompt, sizes, ..LlmRequested::default() });
        let run = Run::fold([&Event { seq: 0, ts: Default::default(), step: None, body, extra: None }]);
        let sizes = BlockSizes::of(&run.outside_steps.llm_calls[0], true);
        [sizes.text_bytes, sizes.system_bytes, sizes.tools_bytes, sizes.images]
    }

    #[test]
    fn a_size_is_unknown_only_if_its_blocks_are() {
        let mut prompt = vec![
            PromptBlock::new("system", BlockKind::Tools, "[{}]"),
            PromptBlock::new("system", BlockKind::Text, "规则"),
            PromptBlock::new("user", BlockKind::Text, "Go"),
            PromptBlock::new("user", BlockKind::Image, "screenshots/1.jpeg"),
        ];
        assert_eq!(measure(prompt.clone(), None), [12, 6, 4, 1].map(Some));
        assert_eq!(measure(prompt[1..].to_vec(), Some(0)), [8, 6, 0, 0].map(Some));
        prompt[1].text = None;
        assert_eq!(measure(prompt, Some(9)), [None, None, Some(4), Some(1)]);
        assert_eq!(measure(Vec::new(), None), [None; 4]);
    }
}
