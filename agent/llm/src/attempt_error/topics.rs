//! Recognises what a provider's error message is about, in English and Chinese.

use std::sync::LazyLock;

use regex::Regex;

/// Only the start of a message is searched, because the rest may repeat the request.
const MAX_CHARS_READ: usize = 2000;

/// A subject that an error message mentions. One message can mention several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ErrorTopic {
    BadKey,
    InsufficientBalance,
    /// OpenAI's code `insufficient_quota`, whose meaning depends on the vendor.
    Quota,
    RateLimit,
    Overloaded,
    /// A content filter blocked the prompt or the reply.
    Filtered,
    /// The prompt does not fit in the model's context.
    TooLong,
    InvalidRequest,
    /// llama.cpp was started without an option that the request needs.
    ServerOption,
    UnknownModel,
    /// The model needs the Responses protocol.
    ResponsesProtocol,
    Temperature,
    ForcedTool,
    /// The model accepts no images.
    Images,
    /// One image is unusable, although the model accepts others.
    BadImage,
    /// The message is about the reasoning of earlier turns, whether it was sent or not.
    Reasoning,
    /// The server requires the reasoning of earlier turns.
    MissingReasoning,
}

impl ErrorTopic {
    /// Returns whether the error blames the request, so that sending it again unchanged cannot help.
    pub(super) fn blames_request(self) -> bool {
        use ErrorTopic::*;
        matches!(self, InvalidRequest | ResponsesProtocol | Temperature | ForcedTool | MissingReasoning)
    }
}

/// The regular expressions for each topic. They are matched against lower-case text.
const PATTERNS: &[(ErrorTopic, &[&str])] = &[
    (ErrorTopic::BadKey, &["api_key_invalid|invalid_api_key|authentication_error"]),
    (
        ErrorTopic::InsufficientBalance,
        &[
            "arrear|overdue|billing_error|billing_hard_limit|exceeded_current_quota|insufficient_user_quota",
            "(insufficient|not enough|out of)[ _](account )?(balance|credit|funds)",
            "(balance|credits?) (is |are )?(too low|insufficient|not enough|exhausted|depleted)",
            "freetieronly|free tier of the model has been exhausted",
            "欠费|(余额|额度)已?(不足|用尽|用完|耗尽)|无可用资源包",
        ],
    ),
    (ErrorTopic::Quota, &["insufficient_quota"]),
    (ErrorTopic::RateLimit, &["rate[_ ]?limit|limit_requests|throttling|限流|过于频繁|频率过高|并发数过高"]),
    (ErrorTopic::Overloaded, &["overloaded|服务繁忙|系统繁忙"]),
    (
        ErrorTopic::Filtered,
        &[
            "data_?inspection_?failed|content_filter|content_policy|_policy_violation|sensitivecontent|敏感内容",
        ],
    ),
    (
        ErrorTopic::TooLong,
        &[
            "context_length_exceeded|exceed_context_size|range of input length|reduce the length of the",
            "max(imum)?[ _](context|model|prompt|input|seq(uence)?)[ _]len|more than max tokens allowed",
            r"(prompt|input|conversation|context)( [a-z]+| \([^)]*\)){0,2} (too long|longer than)",
            "(exceed|greater than|longer than).{0,40}context[ _](window|length|size|limit)",
            "exceed.{0,30}(the context|model token limit|max(imum)?[ _](message|input|prompt)[ _]tokens)",
            "exceeds the maximum number of tokens|too many input tokens|prompt (exceeds|is too large)",
            "context[ _](window|length|size).{0,30}exceed|`inputs` (tokens|must have less than)",
            "(input|prompt) (length|tokens?).{0,40}(exceed|supports up to)",
            "(prompt|输入|上下文|提示词|消息|文本).{0,12}(超长|过长|太长)",
            "(prompt|输入|上下文|提示词).{0,12}(长度|token).{0,16}(超过|超出|超限)",
            "(超过|超出).{0,16}(上下文|最大长度|最大输入)",
        ],
    ),
    (
        ErrorTopic::InvalidRequest,
        &["invalid[_ ]?(request|param|argument|prompt|image)|bad[_ ]?request|参数(非法|有误|错误)"],
    ),
    (ErrorTopic::ServerOption, &["--jinja|mmproj"]),
    (
        ErrorTopic::UnknownModel,
        &["model_not_found|deploymentnotfound|model.{0,80}(does not exist|not found)"],
    ),
    (ErrorTopic::ResponsesProtocol, &["v1/responses|responses (api|endpoint)|responses ?接口"]),
    (
        ErrorTopic::Temperature,
        &[
            "temperature.{0,80}(unsupported|not support|not allowed|deprecated|only|cannot both|不支持|只能|仅)",
            "(unsupported|not support|deprecated|only|不支持).{0,80}temperature",
        ],
    ),
    (ErrorTopic::ForcedTool, &["tool[_ ]?choice|forced (tool|function)|强制.{0,6}(工具|函数)"]),
    (
        ErrorTopic::Images,
        &[
            "(not support|n't support|unsupported|not accept|cannot (accept|process)).{0,30}(image|multi-?modal| vision)",
            "(unknown variant|unknown (content |part )?type|invalid (content |part )?type|invalid value).{0,6}(input_)?image",
            "(image|multi-?modal|vision (is|input)).{0,40}(not (currently )?(supported|enabled|allowed)|unsupported|only supported)",
            "not an? (multi-?modal|vlm|vision)|no endpoints found that support image|at most 0 image",
            "required for image input|text[- ]only|only supports? text|non-text content|mmproj",
            r"input should be 'text'|content(\[[0-9]*\])?\.type.{0,40}\['text'\]|content.{0,8}must be a string",
            "(不支持|无法处理|无法识别).{0,12}(图片|图像|多模态|视觉|image)|(图片|图像|多模态).{0,8}不支持|[仅只]支持纯?文本",
        ],
    ),
    (
        ErrorTopic::BadImage,
        &[
            "image[ _](format|size|dimension|media|mime|mode|file)|uploaded an unsupported image|image/[a-z]",
            "(图片|图像)的?(格式|大小|尺寸)",
        ],
    ),
    (
        ErrorTopic::Reasoning,
        &[
            r"reasoning_content|(property|field) .reasoning.( |$)|assistant\.reasoning|encrypted[_ ]content",
            "signature.{0,12}thinking|thinking.{0,12}signature",
        ],
    ),
    (
        ErrorTopic::MissingReasoning,
        &[
            r"(reasoning[_ ]content|\.thinking`).{0,60}(missing|required|passed back|empty|缺失|必须|回传|为空)",
            "(missing|requires?|缺少|缺失|必须|回传).{0,30}(reasoning[_ ]content|思考内容|推理内容|思维链)",
            "(思考内容|推理内容|思维链).{0,20}(缺失|必须|回传|为空)",
        ],
    ),
];

static MATCHERS: LazyLock<Vec<(ErrorTopic, Regex)>> = LazyLock::new(|| {
    let compile = |patterns: &[&str]| Regex::new(&patterns.join("|")).expect("the patterns are valid");
    PATTERNS.iter().map(|(topic, patterns)| (*topic, compile(patterns))).collect()
});

pub(super) fn detect_topics(text: &str) -> Vec<ErrorTopic> {
    let text = text.chars().take(MAX_CHARS_READ).collect::<String>().to_lowercase();
    let matching = MATCHERS.iter().filter(|(_, matcher)| matcher.is_match(&text));
    let mut topics: Vec<_> = matching.map(|(topic, _)| *topic).collect();
    if topics.contains(&ErrorTopic::BadImage) {
        topics.retain(|topic| *topic != ErrorTopic::Images);
    }
    topics
}
