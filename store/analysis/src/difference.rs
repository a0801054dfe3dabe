//! Which differences between two screens matter. Most do not: adverts rotate, and feeds refill.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use events::Run;
use regex::Regex;

use super::moment::{Line, Moment};

static QUOTATION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"["“「【]([^"”」】]{2,})["”」】]"#).expect("the pattern is valid"));

/// The lines of `from` that `other` lacks. Lists are comparable only while neither has been scrolled.
pub(super) fn only_in<'a>(from: &'a Moment, other: &'a Moment) -> impl Iterator<Item = &'a Line> {
    let has_moved = from.has_scrolled || other.has_scrolled;
    from.view
        .lines
        .iter()
        .filter(move |line| !(other.view.keys.contains(&line.key) || has_moved && line.is_in_a_list))
}

/// `part` is in `text`, and not as the middle of a longer word or number.
fn stands_in(text: &str, part: &str) -> bool {
    let is_edge = |neighbour: Option<char>| !neighbour.is_some_and(|letter| letter.is_ascii_alphanumeric());
    let stands_alone = |(start, _)| {
        is_edge(text[..start].chars().next_back()) && is_edge(text[start + part.len()..].chars().next())
    };
    part.chars().count() > 1 && text.match_indices(part).any(stands_alone)
}

/// Places outside lists that gave up more than one wording for another. A number that changes is
/// more likely a result, and does not count.
fn restless_slots(runs: [&[Moment]; 2]) -> HashSet<u64> {
    let mut given_up = HashMap::<u64, HashSet<String>>::new();
    for moments in runs {
        let mut shown = HashMap::new();
        for line in moments.iter().flat_map(|moment| &moment.view.lines).filter(|line| !line.is_in_a_list) {
            let wording = line.key.replace(|letter: char| letter.is_ascii_digit(), "");
            let before = shown.insert(line.slot, wording.clone()).filter(|before| *before != wording);
            given_up.entry(line.slot).or_default().extend(before);
        }
    }
    given_up.into_iter().filter(|(_, wordings)| wordings.len() > 1).map(|(slot, _)| slot).collect()
}

/// Where two screens are compared: in each run, the moments since the last that matched, and these two.
#[derive(Clone, Copy)]
pub(super) struct Spot {
    pub since: (usize, usize),
    pub at: (usize, usize),
}

pub(super) struct Sieve<'a> {
    pub theirs: &'a [Moment],
    pub ours: &'a [Moment],
    /// The verdict's words, in lower case, and what they quote.
    complaint: String,
    quoted: Vec<String>,
    /// Places that keep changing, or have differed before to no effect.
    noisy: HashSet<u64>,
}

impl<'a> Sieve<'a> {
    pub fn new(theirs: &'a [Moment], ours: &'a [Moment], subject: &Run) -> Self {
        let judged = subject.parts().flat_map(|step| &step.checkpoints).map(|judged| &judged.what);
        let refuted = judged.filter(|judged| !judged.passed).map(|judged| judged.checkpoint.as_str());
        let reason = subject.reason().filter(|_| subject.status() != events::Status::Passed);
        let complaint = reason.into_iter().chain(refuted).collect::<Vec<_>>().join("\n").to_lowercase();
        let quoted = QUOTATION.captures_iter(&complaint).map(|found| found[1].to_owned()).collect();
        Self { theirs, ours, complaint, quoted, noisy: restless_slots([theirs, ours]) }
    }

    /// Whether the screens differ in a way that matters, and that the run never put right.
    pub fn matters(&mut self, spot: Spot) -> bool {
        let (their, our) = (&self.theirs[spot.at.0], &self.ours[spot.at.1]);
        if their.page != our.page || their.is_blind || our.is_blind || their.has_dialog != our.has_dialog {
            return false;
        }
        let missing: Vec<_> = only_in(their, our).filter(|line| self.weighs(line, spot, false)).collect();
        let added: Vec<_> = only_in(our, their).filter(|line| self.weighs(line, spot, true)).collect();
        let puts_it_right = |later: &Moment| {
            let has = |line: &&Line| later.view.keys.contains(&line.key);
            later.page == our.page && !later.has_dialog && missing.iter().all(has) && !added.iter().any(has)
        };
        let is_lasting =
            missing.len() + added.len() > 0 && !self.ours[spot.at.1 + 1..].iter().any(puts_it_right);
        let is_idle = |line: &&Line| !missing.iter().chain(&added).any(|weighty| weighty.slot == line.slot);
        self.noisy
            .extend(only_in(their, our).chain(only_in(our, their)).filter(is_idle).map(|line| line.slot));
        is_lasting
    }

    /// Whether the screens are the same but for noise.
    pub fn agree(&self, (their, our): (usize, usize)) -> bool {
        let (their, our) = (&self.theirs[their], &self.ours[our]);
        their.page == our.page
            && only_in(their, our).chain(only_in(our, their)).all(|line| self.noisy.contains(&line.slot))
    }

    /// `line` is on our screen alone if `is_added`, else on theirs alone.
    fn weighs(&self, line: &Line, Spot { since, at }: Spot, is_added: bool) -> bool {
        let from_before_any_dialog = |moments: &'a [Moment], since: usize, at: usize| {
            &moments[moments[..=since].iter().rposition(|moment| !moment.has_dialog).unwrap_or(0)..=at]
        };
        let (theirs, ours) = (
            from_before_any_dialog(self.theirs, since.0, at.0),
            from_before_any_dialog(self.ours, since.1, at.1),
        );
        let (own, other) = if is_added { (ours, theirs) } else { (theirs, ours) };
        let ([own_earlier @ .., here], [other_earlier @ .., there]) = (own, other) else { return false };
        if self.is_complained_of(line, there) {
            return true;
        }
        let shows = |moment: &Moment| moment.view.keys.contains(&line.key);
        let is_an_effect = own_earlier
            .iter()
            .find(|before| before.page == here.page && !before.has_dialog)
            .is_some_and(|before| !shows(before));
        let was_dropped = !is_added
            && own_earlier.first().is_some_and(shows)
            && other_earlier.first().is_some_and(shows)
            && own_earlier[0].page != here.page;
        let was_chosen = own_earlier
            .iter()
            .any(|before| before.target.iter().chain(&before.typed).any(|chosen| *chosen == line.key));
        let is_carried_to_the_end = is_added && at.1 > 0 && self.ends_with(line, here);
        let is_what_the_verdict_saw = self.ours[at.1].is_last;
        was_chosen
            || !self.noisy.contains(&line.slot)
                && (is_an_effect || was_dropped || is_carried_to_the_end || is_what_the_verdict_saw)
    }

    fn is_complained_of(&self, line: &Line, other: &Moment) -> bool {
        let is_here_alone = |quoted: &String| {
            stands_in(&line.key, quoted) && !other.view.keys.iter().any(|key| stands_in(key, quoted))
        };
        stands_in(&self.complaint, &line.key) || self.quoted.iter().any(is_here_alone)
    }

    /// It turns up again on the page where the run ended, on which the baseline never had it.
    fn ends_with(&self, line: &Line, here: &Moment) -> bool {
        let Some(last) = self.ours.last().filter(|last| last.page != here.page) else { return false };
        let mut their_visits = self.theirs.iter().filter(|their| their.page == last.page).peekable();
        last.view.keys.contains(&line.key)
            && their_visits.peek().is_some()
            && their_visits.all(|their| !their.view.keys.contains(&line.key))
    }

    /// For showing: what is known to be noise comes last.
    pub fn texts_only_in(&self, from: &Moment, other: &Moment) -> Vec<String> {
        let mut lines: Vec<_> = only_in(from, other).collect();
        lines.sort_by_key(|line| self.noisy.contains(&line.slot));
        let notices = from.notices.iter().filter(|notice| !other.notices.contains(notice));
        let mut seen = HashSet::new();
        notices
            .chain(lines.into_iter().map(|line| &line.text))
            .filter(|text| seen.insert(*text))
            .cloned()
            .collect()
    }
}
