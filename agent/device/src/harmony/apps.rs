//! Listing, starting and stopping apps.

use tokio::task::JoinSet;

use super::{Phone, poll_until};
use crate::hdc::Command;
use crate::parsers::bundles::{self, Bundle, LaunchAbility};
use crate::{ActionOutcome, App, DeviceError, Quoted, Result};

const LABEL_BATCH_SIZE: usize = 8;

/// Quoting keeps a name from the shell, and this keeps it from being read as an option.
fn validate_package(package: &str) -> Result<&str> {
    if bundles::is_package(package) {
        return Ok(package);
    }
    Err(DeviceError::Invalid(format!("{} is not a bundle name such as com.example.shop", Quoted(package))))
}

impl Phone {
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
            // An older `bm` has no labels at all, and is not asked for hundreds of them.
            if !apps.is_empty() && apps.iter().all(|app: &App| app.name.is_none()) {
                apps.extend(batch.iter().map(|package| App { package: package.clone(), name: None }));
                continue;
            }
            let lookups = batch.iter().cloned().map(|package| {
                let shell = self.shell.clone();
                async move {
                    let output = shell.run(Command::new("bm dump -n").args([&package, "-l"])).await?;
                    Ok(App { name: bundles::parse_label(&output.text()), package })
                }
            });
            apps.extend(
                JoinSet::from_iter(lookups).join_all().await.into_iter().collect::<Result<Vec<_>>>()?,
            );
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
        // `aa` answers before the app has drawn, and before it has had time to crash.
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
        self.state().back_stack = None;
        match self
            .shell
            .run_expecting(Command::new("aa force-stop").arg(validate_package(package)?), "successfully")
            .await
        {
            Err(error) if !error.is_lost() => Err(self.bundle(package).await.err().unwrap_or(error)),
            stopped => stopped,
        }
    }

    pub(super) async fn clear_app_data(&self, package: &str) -> Result<()> {
        self.state().back_stack = None;
        match self
            .shell
            .run_expecting(
                Command::new("bm clean -n").args([validate_package(package)?, "-d"]),
                "successfully",
            )
            .await
        {
            Err(error) if !error.is_lost() => Err(self.bundle(package).await.err().unwrap_or(error)),
            cleared => cleared,
        }
    }

    /// Starting an app without naming an ability leaves an error dialog on the screen.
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
            printed if printed.contains("10106102") => Err(DeviceError::Locked),
            _ => Err(output.failure()),
        }
    }
}
