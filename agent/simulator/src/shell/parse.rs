//! Parses a line with the grammar of the POSIX shell.

use super::syntax::{AndOrList, Command, Pipeline, Redirect, Script, Stage, Word, WordPart, WordPartKind};

const MAX_DEPTH: usize = 24;
const CLOSERS: [&str; 7] = ["}", "then", "elif", "else", "fi", "do", "done"];

/// Why a line does not parse. The messages are those of mksh, which is the phone's shell.
#[derive(Debug, thiserror::Error)]
pub(super) enum SyntaxError {
    #[error("syntax error: unexpected EOF")]
    UnexpectedEnd,
    #[error("syntax error: unexpected '{0}'")]
    Unexpected(String),
    #[error("syntax error: nested too deeply")]
    TooDeep,
    #[error("syntax error: unmatched '('")]
    UnmatchedParenthesis,
    #[error("no closing quote")]
    NoClosingQuote,
    #[error("${{{0}}}: bad substitution")]
    BadSubstitution(String),
}

type ParseResult<T> = Result<T, SyntaxError>;

pub(super) fn parse(line: &str) -> ParseResult<Script> {
    Parser { rest: line, depth: 0 }.whole()
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

fn ends_word(character: char) -> bool {
    " \t\n;&|<>()".contains(character)
}

/// Returns the length of the variable name at the start of `text`, or 0 if there is none.
fn name_length(text: &str) -> usize {
    if text.starts_with(|first: char| first.is_ascii_digit()) {
        return 0;
    }
    text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count()
}

fn push_literal(word: &mut Word, text: &str, quoted: bool) {
    match word.last_mut() {
        Some(WordPart { piece: WordPartKind::Literal(last), quoted: same }) if *same == quoted => {
            last.push_str(text)
        }
        _ => word.push(WordPart { piece: WordPartKind::Literal(text.into()), quoted }),
    }
}

impl<'a> Parser<'a> {
    fn whole(mut self) -> ParseResult<Script> {
        let script = self.script()?;
        if self.rest.is_empty() { Ok(script) } else { Err(self.unexpected()) }
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn take_char(&mut self) -> Option<&'a str> {
        let length = self.rest.chars().next()?.len_utf8();
        Some(self.take(length))
    }

    /// Consumes `token` if it comes next, and returns whether it did.
    fn eat(&mut self, token: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(token) else { return false };
        self.rest = rest;
        true
    }

    fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
        if self.rest.starts_with('#') {
            self.take(self.rest.find('\n').unwrap_or(self.rest.len()));
        }
    }

    fn skip_lines(&mut self) {
        self.skip_blanks();
        while self.eat("\n") {
            self.skip_blanks();
        }
    }

    fn next_word(&self) -> &'a str {
        self.rest.split(ends_word).next().unwrap_or_default()
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        self.skip_blanks();
        self.next_word() == keyword && self.eat(keyword)
    }

    fn unexpected(&self) -> SyntaxError {
        match (self.next_word(), self.rest.chars().next()) {
            (_, None) => SyntaxError::UnexpectedEnd,
            ("", Some(operator)) => SyntaxError::Unexpected(operator.into()),
            (word, _) => SyntaxError::Unexpected(word.into()),
        }
    }

    /// Parses jobs up to the end of the line, or up to a token that closes a compound command.
    fn script(&mut self) -> ParseResult<Script> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(SyntaxError::TooDeep);
        }
        let mut jobs = Vec::new();
        loop {
            self.skip_lines();
            if self.rest.is_empty() || self.rest.starts_with(')') || CLOSERS.contains(&self.next_word()) {
                break;
            }
            let pipelines = self.and_or()?;
            let background = self.eat("&");
            jobs.push(AndOrList { pipelines, background });
            if !(background || self.eat(";") || self.eat("\n")) {
                break;
            }
        }
        self.depth -= 1;
        Ok(jobs)
    }

    fn script_until(&mut self, closer: &str) -> ParseResult<Script> {
        let script = self.script()?;
        let closed = if closer == ")" { self.eat(")") } else { self.keyword(closer) };
        match (closed, closer, self.rest) {
            (true, ..) => Ok(script),
            (false, ")", "") => Err(SyntaxError::UnmatchedParenthesis),
            _ => Err(self.unexpected()),
        }
    }

    fn and_or(&mut self) -> ParseResult<Vec<Pipeline>> {
        let mut pipelines = Vec::new();
        let mut after_success = None;
        loop {
            let negated = self.keyword("!");
            let mut stages = vec![self.stage()?];
            while !self.rest.starts_with("||") && self.eat("|") {
                stages.push(self.stage()?);
            }
            pipelines.push(Pipeline { after_success, negated, stages });
            after_success = if self.eat("&&") {
                Some(true)
            } else if self.eat("||") {
                Some(false)
            } else {
                return Ok(pipelines);
            };
        }
    }

    fn stage(&mut self) -> ParseResult<Stage> {
        self.skip_lines();
        let mut redirects = Vec::new();
        if let Some(command) = self.compound()? {
            while self.redirect(&mut redirects)? {}
            return Ok(Stage { command, redirects });
        }
        let mut assignments = Vec::new();
        let mut words = Vec::new();
        loop {
            if self.redirect(&mut redirects)? {
                continue;
            }
            let length = name_length(self.rest);
            if words.is_empty() && length > 0 && self.rest[length..].starts_with('=') {
                let name = self.take(length + 1).trim_end_matches('=');
                assignments.push((name.into(), self.word()?.unwrap_or_default()));
            } else if let Some(word) = self.word()? {
                words.push(word);
            } else if words.is_empty() && assignments.is_empty() && redirects.is_empty() {
                return Err(self.unexpected());
            } else {
                return Ok(Stage { command: Command::Simple { assignments, words }, redirects });
            }
        }
    }

    fn compound(&mut self) -> ParseResult<Option<Command>> {
        Ok(Some(if self.eat("(") {
            Command::Subshell(self.script_until(")")?)
        } else if self.keyword("{") {
            Command::Group(self.script_until("}")?)
        } else if self.keyword("while") {
            Command::While { condition: self.script_until("do")?, body: self.script_until("done")? }
        } else if self.keyword("if") {
            let mut branches = vec![(self.script_until("then")?, self.script()?)];
            while self.keyword("elif") {
                branches.push((self.script_until("then")?, self.script()?));
            }
            self.keyword("else");
            Command::If { branches, otherwise: self.script_until("fi")? }
        } else if self.keyword("for") {
            self.for_loop()?
        } else {
            return Ok(None);
        }))
    }

    fn for_loop(&mut self) -> ParseResult<Command> {
        self.skip_blanks();
        let name = self.take(name_length(self.rest)).to_owned();
        if name.is_empty() || !self.keyword("in") {
            return Err(self.unexpected());
        }
        let mut items = Vec::new();
        self.skip_blanks();
        while let Some(item) = self.word()? {
            items.push(item);
            self.skip_blanks();
        }
        self.eat(";");
        self.skip_lines();
        if !self.keyword("do") {
            return Err(self.unexpected());
        }
        Ok(Command::For { name, items, body: self.script_until("done")? })
    }

    /// Parses a redirection if one comes next, and returns whether it did.
    fn redirect(&mut self, redirects: &mut Vec<Redirect>) -> ParseResult<bool> {
        self.skip_blanks();
        let both = self.eat("&>");
        let descriptor = if self.eat("2>") {
            2
        } else if both || self.eat("1>") || self.eat(">") {
            1
        } else if self.eat("<") {
            0
        } else {
            return Ok(false);
        };
        for (token, target) in [("&1", 1), ("&2", 2)] {
            if descriptor > 0 && self.eat(token) {
                redirects.push(Redirect::Duplicate { descriptor, target });
                return Ok(true);
            }
        }
        let append = descriptor > 0 && self.eat(">");
        self.skip_blanks();
        let path = self.word()?.ok_or_else(|| self.unexpected())?;
        redirects.push(if descriptor == 0 {
            Redirect::Read(path)
        } else {
            Redirect::Write { descriptor, path, append }
        });
        if both {
            redirects.push(Redirect::Duplicate { descriptor: 2, target: 1 });
        }
        Ok(true)
    }

    fn word(&mut self) -> ParseResult<Option<Word>> {
        let mut word = Word::new();
        while !self.rest.starts_with(ends_word) {
            match self.take_char() {
                None => break,
                Some("'") => {
                    let length = self.rest.find('\'').ok_or(SyntaxError::NoClosingQuote)?;
                    push_literal(&mut word, self.take(length), true);
                    self.take(1);
                }
                Some("\"") => self.double_quoted(&mut word)?,
                Some("\\") => match self.take_char() {
                    Some("\n") => {}
                    escaped => push_literal(&mut word, escaped.unwrap_or("\\"), true),
                },
                Some(other) => self.expansion_or_literal(other, &mut word, false)?,
            }
        }
        Ok((!word.is_empty()).then_some(word))
    }

    fn double_quoted(&mut self, word: &mut Word) -> ParseResult<()> {
        push_literal(word, "", true);
        loop {
            match self.take_char().ok_or(SyntaxError::NoClosingQuote)? {
                "\"" => return Ok(()),
                "\\" if self.eat("\n") => {}
                "\\" if self.rest.starts_with(['$', '`', '"', '\\']) => {
                    push_literal(word, self.take(1), true)
                }
                other => self.expansion_or_literal(other, word, true)?,
            }
        }
    }

    /// Adds to `word` the expansion that the character in `read` starts, or else the character itself.
    fn expansion_or_literal(&mut self, read: &str, word: &mut Word, quoted: bool) -> ParseResult<()> {
        let piece = match read {
            "`" => WordPartKind::Output(self.backquoted()?),
            "$" if self.eat("(") => WordPartKind::Output(self.script_until(")")?),
            "$" if self.eat("{") => {
                let name = self.take(self.rest.find('}').ok_or(SyntaxError::NoClosingQuote)?);
                self.take(1);
                // mksh reads `${secret:PIN}` as `secret` from the offset `$PIN`, which is unset and so 0.
                let sliced = name.split_once(':').filter(|(_, offset)| name_length(offset) == offset.len());
                let name = sliced.map_or(name, |(name, _)| name);
                if name.is_empty() || (name_length(name) != name.len() && !["?", "$"].contains(&name)) {
                    return Err(SyntaxError::BadSubstitution(name.into()));
                }
                WordPartKind::Variable(name.into())
            }
            "$" if name_length(self.rest) > 0 => {
                WordPartKind::Variable(self.take(name_length(self.rest)).into())
            }
            "$" if self.rest.starts_with(|next: char| next.is_ascii_digit() || "?$!#@*-".contains(next)) => {
                WordPartKind::Variable(self.take(1).into())
            }
            _ => {
                push_literal(word, read, quoted);
                return Ok(());
            }
        };
        word.push(WordPart { piece, quoted });
        Ok(())
    }

    fn backquoted(&mut self) -> ParseResult<Script> {
        let mut inner = String::new();
        loop {
            match self.take_char().ok_or(SyntaxError::NoClosingQuote)? {
                "`" => return Parser { rest: &inner, depth: self.depth }.whole(),
                "\\" if self.rest.starts_with(['$', '`', '\\']) => inner.push_str(self.take(1)),
                other => inner.push_str(other),
            }
        }
    }
}
