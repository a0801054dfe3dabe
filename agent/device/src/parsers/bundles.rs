//! Parses the output of `bm dump` (installed apps) and `aa dump` (running apps).

use std::cmp::Reverse;

use serde::Deserialize;

use super::field;
use crate::App;

/// The description of one app that `bm dump -n` prints.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Bundle {
    pub version_name: Option<String>,
    entry_module_name: String,
    hap_module_infos: Vec<Module>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Module {
    module_name: String,
    main_ability: String,
    ability_infos: Vec<Ability>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ability {
    name: String,
    skills: Vec<AbilitySkill>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AbilitySkill {
    actions: Vec<String>,
    entities: Vec<String>,
}

/// The ability that opens an app, and the module that contains it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LaunchAbility {
    pub ability: String,
    pub module: String,
}

impl Bundle {
    pub fn parse(output: &str) -> Option<Self> {
        serde_json::Deserializer::from_str(&output[output.find('{')?..]).into_iter().next()?.ok()
    }

    /// Returns the ability that the launcher would start, or `None` if the app has no screen.
    pub fn launch_ability(&self) -> Option<LaunchAbility> {
        let mut modules: Vec<_> = self.hap_module_infos.iter().collect();
        modules.sort_by_key(|module| module.module_name != self.entry_module_name);
        modules.into_iter().find_map(|module| {
            let abilities = || module.ability_infos.iter();
            let is_main = |ability: &&Ability| is_same_ability(&ability.name, &module.main_ability);
            let on_launcher = abilities().filter(|ability| ability.skills.iter().any(AbilitySkill::is_home));
            let ability =
                on_launcher.min_by_key(|ability| !is_main(ability)).or_else(|| abilities().find(is_main))?;
            Some(LaunchAbility { ability: ability.name.clone(), module: module.module_name.clone() })
        })
    }
}

impl AbilitySkill {
    fn is_home(&self) -> bool {
        self.entities.iter().any(|entity| entity == "entity.system.home")
            && self
                .actions
                .iter()
                .any(|action| action == "action.system.home" || action == "ohos.want.action.home")
    }
}

/// Compares the names of two abilities. Either name may be in the short form, without the bundle name.
fn is_same_ability(a: &str, b: &str) -> bool {
    !a.is_empty() && a.rsplit('.').next() == b.rsplit('.').next()
}

/// Returns the sorted bundle names in the output of `bm dump -a`. That output repeats them for each user, so
/// duplicates are removed.
pub(crate) fn parse_packages(output: &str) -> Vec<String> {
    let mut packages: Vec<String> =
        output.lines().map(str::trim).filter(|line| is_package(line)).map(Into::into).collect();
    packages.sort();
    packages.dedup();
    packages
}

/// Returns true if `name` has the form of a bundle name.
pub(crate) fn is_package(name: &str) -> bool {
    name.starts_with(|character: char| character.is_ascii_alphabetic())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || matches!(character, '.' | '_'))
}

/// Parses the output of `bm dump -a -l`. Returns `None` if the phone is too old to have that option.
pub(crate) fn parse_labelled_apps(output: &str) -> Option<Vec<App>> {
    #[derive(Deserialize)]
    struct LabelledApp {
        #[serde(rename = "bundleName")]
        package: String,
        label: Option<String>,
    }
    let apps: Vec<LabelledApp> = serde_json::from_str(&output[output.find('[')?..]).ok()?;
    let to_app =
        |app: LabelledApp| App { package: app.package, name: app.label.as_deref().and_then(parse_label) };
    Some(apps.into_iter().map(to_app).collect())
}

/// Returns the app's display name, or `None` if `output` is an error, a usage text or a reference to a
/// resource.
pub(crate) fn parse_label(output: &str) -> Option<String> {
    let name = output.trim();
    let is_name =
        !name.is_empty() && !name.contains('\n') && !name.starts_with("error:") && !name.starts_with('$');
    is_name.then(|| name.to_owned())
}

/// Returns the bundle names in the output of `aa dump -l`. The app in front comes first, and the others
/// follow from newest to oldest.
pub(crate) fn parse_back_stack(output: &str) -> Vec<String> {
    let mut missions: Vec<_> = (output.split("Mission ID #").skip(1))
        .filter_map(|mission| {
            let package = field(mission, "bundle name [")?.strip_suffix(']')?;
            let state = field(mission, "state #")?;
            let started = state.split(['[', ']']).nth(1).and_then(|time| time.parse::<u64>().ok());
            Some((!state.starts_with("FOREGROUND"), Reverse(started), package))
        })
        .collect();
    missions.sort();
    let mut packages = Vec::new();
    for (.., package) in missions {
        if !packages.iter().any(|known| known == package) {
            packages.push(package.to_owned());
        }
    }
    packages
}
