//! Lists, starts and stops apps, and clears their data.

use tokio::task::JoinSet;

use super::{SharedPhone, poll_until};
use crate::hdc::Command;
use crate::parsers::bundles::{self, Bundle, LaunchAbility};
use crate::{ActionOutcome, App, DeviceError, Quoted, Result};

/// How many apps' names are requested at once from a phone that cannot list them all in one command.
const LABEL_BATCH_SIZE: usize = 8;
/// The error code with which `aa start` reports that the screen is locked.
const SCREEN_LOCKED_CODE: &str = "10106102";

/// Fails unless `package` has the form of a bundle name. Quoting protects a name from the shell, but a tool
/// could still read it as an option.
fn validate_package(package: &str) -> Result<&str> {
    if bundles::is_package(package) {
        return Ok(package);
    }
    Err(DeviceError::Invalid(format!("{} is not a bundle name such as com.example.shop", Quoted(package))))
}

impl SharedPhone {
    pub(super) async fn apps(&self) -> Result<Vec<App>> {
        let labelled = self.shell.run(Command::new("bm dump -a -l")).await?;
        if let Some(apps) = bundles::parse_labelled_apps(&labelled.text()) {
            return Ok(apps);
        }
        let listing = self.shell.run(Command::new("bm dump -a")).await?;
        let packages = bundles::parse_packages(&listing.text());
        if packages.is_empty() {
            return Err(listing.failure());
        }
        let mut apps = Vec::new();
        for batch in packages.chunks(LABEL_BATCH_SIZE) {
            // An older `bm` has no labels at all. If the first batch had none, the other apps are not
            // queried.
            if !apps.is_empty() && apps.iter().all(|app: &App| app.name.is_none()) {
                apps.extend(batch.iter().map(|package| App { package: package.clone(), name: None }));
                continue;
            }
            let lookups = batch.iter().cloned().map(|package| {
                let shell = self.shell.clone();
                async move {
                    let output = shell.run(Command::new("bm dump -n").args([&package, "-l"])).await?;
                    Ok::<_, DeviceError>(App { name: bundles::parse_label(&output.text()), package })
                }
            });
            for app in JoinSet::from_iter(lookups).join_all().await {
                apps.push(app?);
            }
        }
        apps.sort_by(|a, b| a.package.cmp(&b.package));
        Ok(apps)
    }

    pub(super) async fn bundle(&self, package: &str) -> Result<Bundle> {
        let output = self.shell.run(Command::new("bm dump -n").arg(validate_package(package)?)).await?;
        let text = output.text();
        Bundle::parse(&text).ok_or_else(|| {
            if text.contains("failed to get information") {
                DeviceError::NotInstalled(package.into())
            } else {
                output.failure()
            }
        })
    }

    pub(super) async fn start_app(&self, package: &str, ability: Option<&str>) -> Result<ActionOutcome> {
        let start = Command::new("aa start").args(["-b", validate_package(package)?]);
        let start = match ability {
            Some(ability) => start.args(["-a", ability]),
            None => match self.launch_ability(package).await? {
                LaunchAbility { ability, module } if module.is_empty() => start.args(["-a", &ability]),
                LaunchAbility { ability, module } => start.args(["-a", &ability, "-m", &module]),
            },
        };
        self.launch(start).await?;
        // `aa` answers before the app is on the screen, and the app may still crash.
        let scene =
            poll_until(self.settings.effect_timeout, || self.read_scene(), |scene| scene.shows_app(package))
                .await?;
        if !scene.shows_app(package) {
            let front = scene.app().unwrap_or("no app");
            return Err(DeviceError::failed(
                format!("starting {package}"),
                format!("{front} is in front instead"),
            ));
        }
        Ok(ActionOutcome::Opened { app: scene.app().map(Into::into) })
    }

    pub(super) async fn stop_app(&self, package: &str) -> Result<()> {
        let stop = Command::new("aa force-stop").arg(validate_package(package)?);
        self.run_app_command(package, stop).await
    }

    pub(super) async fn clear_app_data(&self, package: &str) -> Result<()> {
        let clear = Command::new("bm clean -n").args([validate_package(package)?, "-d"]);
        self.run_app_command(package, clear).await
    }

    /// Runs a command that ends the app's tasks. If it fails because the app is not installed, the error says
    /// so.
    async fn run_app_command(&self, package: &str, command: Command) -> Result<()> {
        self.state().back_stack = None;
        match self.shell.run_expecting(command, "successfully").await {
            Err(error) if !error.is_lost() => {
                self.bundle(package).await?;
                Err(error)
            }
            result => result,
        }
    }

    /// Returns the ability that opens `package`. Starting an app without naming an ability leaves an error
    /// dialog on the screen.
    async fn launch_ability(&self, package: &str) -> Result<LaunchAbility> {
        if let Some(launch_ability) = self.state().launch_abilities.get(package) {
            return Ok(launch_ability.clone());
        }
        let launch_ability = (self.bundle(package).await?.launch_ability())
            .ok_or_else(|| DeviceError::failed(format!("starting {package}"), "it has no screen to open"))?;
        self.state().launch_abilities.insert(package.to_owned(), launch_ability.clone());
        Ok(launch_ability)
    }

    async fn launch(&self, start: Command) -> Result<()> {
        self.state().back_stack = None;
        let output = self.shell.run(start).await?;
        match output.text() {
            printed if printed.contains("start ability successfully") => Ok(()),
            printed if printed.contains(SCREEN_LOCKED_CODE) => Err(DeviceError::Locked),
            _ => Err(output.failure()),
        }
    }
}
