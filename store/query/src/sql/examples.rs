//! Lists the example queries that `--help`, the SQL console and the manual show.

/// A question, and the query that answers it.
#[derive(Debug)]
pub struct Example {
    /// The question in English.
    pub question: &'static str,
    /// The question in Chinese.
    pub question_zh: &'static str,
    /// The query. A test checks that `docs/sql.md` has the same text.
    pub sql: &'static str,
}

/// The examples, in the order in which they are shown.
pub static EXAMPLES: [Example; 18] = [
    Example {
        question: "How did the runs end?",
        question_zh: "各次运行的结果如何？",
        sql: "SELECT status, count(*) AS runs FROM runs WHERE is_final GROUP BY status ORDER BY runs DESC",
    },
    Example {
        question: "How many tokens a day?",
        question_zh: "每天用了多少 token？",
        sql: "SELECT * FROM tokens_by_day ORDER BY day DESC",
    },
    Example {
        question: "Which cases fail most?",
        question_zh: "哪些用例最常失败？",
        sql: "SELECT * FROM failures_by_case",
    },
    Example {
        question: "What failed last, and why?",
        question_zh: "最近失败了什么，原因是什么？",
        sql: "SELECT run_id, failure_kind, reason FROM runs
WHERE status IN ('failed', 'error') ORDER BY started_at DESC LIMIT 20",
    },
    Example {
        question: "Which cases are flaky?",
        question_zh: "哪些用例不稳定？",
        sql: "SELECT suite_id, case_id, results, runs FROM case_history WHERE trend = 'flaky'",
    },
    Example {
        question: "What does each model use and cost?",
        question_zh: "每个模型的用量和费用是多少？",
        sql: "SELECT * FROM tokens_by_model",
    },
    Example {
        question: "How much of each role's input comes from the cache?",
        question_zh: "每个角色的输入有多少来自缓存？",
        sql: "SELECT role, round(100.0 * sum(cached_tokens) / nullif(sum(input_tokens), 0), 1) AS cached_percent
FROM llm_calls GROUP BY role ORDER BY role",
    },
    Example {
        question: "Which runs used the most tokens?",
        question_zh: "哪些运行用的 token 最多？",
        sql: "SELECT run_id, goal, steps, input_tokens + output_tokens AS tokens FROM runs
ORDER BY tokens DESC NULLS LAST LIMIT 10",
    },
    Example {
        question: "What fills the prompts?",
        question_zh: "提示词里哪些部分最占地方？",
        sql: "SELECT role, round(avg(prompt_bytes)) AS all_text, round(avg(system_bytes)) AS system_text,
  round(avg(tools_bytes)) AS tools, round(avg(history_bytes)) AS history,
  round(avg(screen_bytes)) AS screen_text, round(avg(image_bytes)) AS images
FROM llm_calls GROUP BY role ORDER BY role",
    },
    Example {
        question: "How many tokens does each case use in each build?",
        question_zh: "每个用例在各个构建上用了多少 token？",
        sql: "SELECT suite_id, case_id, labels->>'build' AS build, sum(input_tokens + output_tokens) AS tokens
FROM llm_calls WHERE case_id IS NOT NULL GROUP BY 1, 2, 3 ORDER BY tokens DESC NULLS LAST",
    },
    Example {
        question: "How often is each tool called, and how often does it fail?",
        question_zh: "每个工具调用了多少次，失败了多少次？",
        sql: "SELECT tool, count(*) AS calls, count(*) FILTER (WHERE NOT ok) AS failures
FROM tool_calls GROUP BY tool ORDER BY calls DESC",
    },
    Example {
        question: "What do the judgements of checkpoints rest on?",
        question_zh: "检查点的判定依据是什么？",
        sql: "SELECT basis, result, count(*) AS judgements FROM checkpoints GROUP BY 1, 2 ORDER BY 1, 2",
    },
    Example {
        question: "Which device operations are slowest?",
        question_zh: "哪些设备操作最慢？",
        sql: "SELECT * FROM slowest_device_ops",
    },
    Example {
        question: "Which tool calls went wrong?",
        question_zh: "哪些工具调用出了错？",
        sql: "SELECT run_id, step, tool, args, result FROM tool_calls WHERE NOT ok ORDER BY started_at DESC LIMIT 50",
    },
    Example {
        question: "Which steps got the agent no further?",
        question_zh: "哪些步骤没有带来进展？",
        sql: "SELECT run_id, step, waste, tool, target FROM steps WHERE waste IS NOT NULL ORDER BY started_at DESC LIMIT 50",
    },
    Example {
        question: "Which screens showed a certain text?",
        question_zh: "哪些屏幕出现过某段文字？",
        sql: "SELECT run_id, step, page FROM steps WHERE screen_text LIKE '%登录%' ORDER BY started_at DESC LIMIT 50",
    },
    Example {
        question: "How has each suite's pass rate moved?",
        question_zh: "每个套件的通过率如何变化？",
        sql: "SELECT suite_run_id, started_at, round(100.0 * passed / nullif(total - skipped, 0)) AS pass_percent
FROM suite_runs ORDER BY suite_id, started_at",
    },
    Example {
        question: "Which errors did the phone give, down to single hdc commands?",
        question_zh: "手机返回过哪些错误（细到单条 hdc 命令）？",
        sql: "SELECT data->>'op' AS op, data->>'error' AS error, count(*) AS times FROM events
WHERE type = 'device_op' AND data->>'ok' = 'false' GROUP BY 1, 2 ORDER BY times DESC",
    },
];
