//! Listing, starting and stopping apps.

use tokio::task::JoinSet;

use super::{Phone, watch_until};
use crate::hdc::Command;
use crate::output::bundles::{self, Bundle, Entry};
use crate::{App, DeviceError, Outcome, Quoted, Result};

const LABELS_AT_ONCE: usize = 8;

/// Quoting keeps a name from the shell, and this keeps it from being read as an option.
fn checked(package: &str) -> Result<&str> {
    if bundles::is_package(package) {
        return Ok(package);
    }
    Err(DeviceError::Invalid(format!("{} is not a bundle name such as com.example.shop", Quoted(package))))
}

impl Phone {
    pub(super) async fn apps(&self) -> Result<Vec<App>> {
        let labelled = self.shell.run(Command::new("bm dump -a -l")).await?;
        if let Some(apps) = bundles::labelled_apps(&labelled.text()) {
            return Ok(apps);
        }
        let listing = self.shell.run(Command::new("bm dump -a")).await?;
        let packages = bundles::packages(&listing.text());
        if packages.is_empty() {
            return Err(listing.failure());
        }
        let mut apps = Vec::new();
        for batch in packages.chunks(LABELS_AT_ONCE) {
            // An older `bm` has no labels at all, and is not asked for hundreds of them.
            if !apps.is_empty() && apps.iter().all(|app: &App| app.name.is_none()) {
                apps.extend(batch.iter().map(|package| App { package: package.clone(), name: None }));
                continue;
            }
            let lookups = batch.iter().cloned().map(|package| {
                let shell = self.shell.clone();
                async move {
                    let output = shell.run(Command::new("bm dump -n").args([&package, "-l"])).await?;
                    Ok(App { name: bundles::label(&output.text()), package })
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
        let output = self.shell.run(Command::new("bm dump -n").arg(checked(package)?)).await?;
        let text = output.text();
        Bundle::parse(&text).ok_or_else(|| {
            if text.contains("failed to get information") {
                DeviceError::NotInstalled(package.into())
            } else {
                output.failure()
            }
        })
    }

    pub(super) async fn start_app(&self, package: &str, ability: Option<&str>) -> Result<Outcome> {
        let start = Command::new("aa start").args(["-b", checked(package)?]);
        let start = match ability {
            Some(ability) => start.args(["-a", ability]),
            None => match self.entry(package).await? {
                Entry { ability, module } if module.is_empty() => start.args(["-a", &ability]),
                Entry { ability, module } => start.args(["-a", &ability, "-m", &module]),
            },
        };
        self.launch(start).await?;
        // `aa` answers before the app has drawn, and before it has had time to crash.
        let scene =
            watch_until(self.settings.effect_timeout, || self.look(), |scene| scene.shows_app(package))
                .await?;
        if !scene.shows_app(package) {
            let front = scene.app().unwrap_or("no app");
            return Err(DeviceError::failed(
                format!("starting {package}"),
                format!("{front} is in front instead"),
            ));
        }
        Ok(Outcome::Opened { app: scene.app().map(Into::into) })
    }

    pub(super) async fn stop_app(&self, package: &str) -> Result<()> {
        self.state().back_stack = None;
        match self.shell.expect(Command::new("aa force-stop").arg(checked(package)?), "successfully").await {
            Err(error) if !error.is_lost() => Err(self.bundle(package).await.err().unwrap_or(error)),
            stopped => stopped,
        }
    }

    pub(super) async fn clear_app_data(&self, package: &str) -> Result<()> {
        self.state().back_stack = None;
        match self
            .shell
            .expect(Command::new("bm clean -n").args([checked(package)?, "-d"]), "successfully")
            .await
        {
            Err(error) if !error.is_lost() => Err(self.bundle(package).await.err().unwrap_or(error)),
            cleared => cleared,
        }
    }

    /// Starting an app without naming an ability leaves an error dialog on the screen.
    async fn entry(&self, package: &str) -> Result<Entry> {
        if let Some(entry) = self.state().entries.get(package) {
            return Ok(entry.clone());
        }
        let entry = (self.bundle(package).await?.entry())
            .ok_or_else(|| DeviceError::failed(format!("starting {package}"), "it has no screen to open"))?;
        self.state().entries.insert(package.to_owned(), entry.clone());
        Ok(entry)
    }

    async fn launch(&self, start: Command) -> Result<()> {
        self.state().back_stack = None;
        let output = self.shell.run(start).await?;
        match output.text() {
            said if said.contains("start ability successfully") => Ok(()),
            said if said.contains("10106102") => Err(DeviceError::Locked),
            _ => Err(output.failure()),
        }
    }
}
