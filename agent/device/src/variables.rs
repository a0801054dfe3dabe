//! Builds settings from environment variables. The caller supplies the function that looks them up.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};

use crate::{DeviceSettings, HdcSettings, Pin, UitestSettings, VariableError};

/// A function that returns the value of the environment variable with the given name.
pub type VariableLookup<'a> = &'a dyn Fn(&str) -> Option<String>;

const PIN_VARIABLE: &str = "HARMONYRUN_DEVICE_UNLOCK_PASSWORD";

impl HdcSettings {
    /// Reads `HDC_SERVER_HOST`, `HDC_SERVER_PORT`, `OHOS_HDC_SERVER_PORT`, `HARMONYRUN_HDC_PATH`,
    /// `HDCUTILS_HDC_PATH` and `PATH`. `HDC_SERVER_PORT` is used only if `HDC_SERVER_HOST` is set too.
    pub fn from_variables(variables: VariableLookup) -> Result<Self, VariableError> {
        let defaults = Self::default();
        let host = non_empty_value(variables, "HDC_SERVER_HOST");
        // Many setup guides export HDC_SERVER_PORT alone, although hdc itself never reads it.
        let port_variables: &[_] = match host {
            Some(_) => &["HDC_SERVER_PORT", "OHOS_HDC_SERVER_PORT"],
            None => &["OHOS_HDC_SERVER_PORT"],
        };
        let port = match first_set(variables, port_variables) {
            Some((name, value)) => match value.trim().parse() {
                Ok(0) | Err(_) => return Err(VariableError::NotAPort { name, value }),
                Ok(port) => port,
            },
            None => defaults.port,
        };
        let on_path = || search_path(variables).into_iter().find_map(|folder| program_in(&folder, "hdc"));
        let program =
            named_program(variables, &["HARMONYRUN_HDC_PATH", "HDCUTILS_HDC_PATH"])?.or_else(on_path);
        Ok(Self {
            start_server: host.is_none(),
            host: host.map_or(defaults.host, |host| host.trim().to_owned()),
            port,
            program,
            timeout: defaults.timeout,
        })
    }
}

impl DeviceSettings {
    /// Returns the default settings, plus three things that the variables lead to: the PIN of the phone
    /// `serial`, the `Emulator` program and the Python installations. `sdk_path` is the config key
    /// `device.harmony_sdk_path`.
    pub fn from_variables(
        serial: &str,
        sdk_path: Option<&Path>,
        variables: VariableLookup,
    ) -> Result<Self, VariableError> {
        let own_pin = format!("{PIN_VARIABLE}_{}", serial_suffix(serial));
        let emulator = named_program(variables, &["HARMONYRUN_EMULATOR_BINARY"])?;
        Ok(Self {
            pin: non_empty_value(variables, &own_pin)
                .or_else(|| non_empty_value(variables, PIN_VARIABLE))
                .map(Pin::new),
            emulator_program: emulator.or_else(|| installed_emulator(sdk_path, variables)),
            uitest: UitestSettings { python_prefixes: python_prefixes(variables), ..Default::default() },
            ..Self::default()
        })
    }
}

/// Converts a serial to the form that ends a variable's name. For example, `127.0.0.1:5555` becomes
/// `127_0_0_1_5555`.
pub fn serial_suffix(serial: &str) -> String {
    let words =
        serial.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_ascii_uppercase()
}

fn non_empty_value(variables: VariableLookup, name: &str) -> Option<String> {
    variables(name).filter(|value| !value.is_empty())
}

/// Returns the name and the value of the first of these variables that is set.
fn first_set(variables: VariableLookup, names: &[&'static str]) -> Option<(&'static str, String)> {
    names.iter().find_map(|&name| Some((name, non_empty_value(variables, name)?)))
}

/// Returns the program named by the first of these variables that is set. It fails if that is not a file.
fn named_program(
    variables: VariableLookup,
    names: &[&'static str],
) -> Result<Option<PathBuf>, VariableError> {
    let Some((name, value)) = first_set(variables, names) else { return Ok(None) };
    let path = PathBuf::from(value);
    if !path.is_file() {
        return Err(VariableError::NoSuchProgram { name, path });
    }
    Ok(Some(path))
}

fn program_in(folder: &Path, name: &str) -> Option<PathBuf> {
    Some(folder.join(format!("{name}{EXE_SUFFIX}"))).filter(|program| program.is_file())
}

/// Returns the folders on `PATH`. Relative entries are left out, so that the working folder cannot supply a
/// program.
fn search_path(variables: VariableLookup) -> Vec<PathBuf> {
    let path = non_empty_value(variables, "PATH").unwrap_or_default();
    std::env::split_paths(&path).filter(|folder| folder.is_absolute()).collect()
}

fn installed_emulator(sdk_path: Option<&Path>, variables: VariableLookup) -> Option<PathBuf> {
    // The SDK is beside `tools` in DevEco Studio, and beside `emulator` in the command line tools.
    let configured = sdk_path.into_iter().flat_map(|sdk| sdk.ancestors().take(2)).map(Path::to_owned);
    let windows = non_empty_value(variables, "ProgramFiles")
        .map(|folder| Path::new(&folder).join("Huawei/DevEco Studio"));
    let mut roots = configured.chain(windows).chain([PathBuf::from("/Applications/DevEco-Studio.app")]);
    roots.find_map(|root| {
        ["", "emulator", "tools/emulator", "Contents/tools/emulator"]
            .into_iter()
            .find_map(|folder| program_in(&root.join(folder), "Emulator"))
    })
}

/// Returns the Python installations and environments that may have a package with an `agent.so`.
fn python_prefixes(variables: VariableLookup) -> Vec<PathBuf> {
    let folder = |name| non_empty_value(variables, name).map(PathBuf::from);
    let mut prefixes: Vec<_> =
        ["VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONUSERBASE"].into_iter().filter_map(folder).collect();
    prefixes.extend(search_path(variables).iter().filter_map(|bin| Some(bin.parent()?.to_owned())));
    // On Windows, the folder on PATH is the installation itself.
    prefixes.extend(search_path(variables).into_iter().filter(|root| root.join("python.exe").is_file()));
    // Each of these folders holds one installation, or one user's packages, for each version of Python.
    let mut by_version = Vec::new();
    by_version.extend(folder("PYENV_ROOT").map(|root| root.join("versions")));
    by_version.extend(folder("APPDATA").map(|data| data.join("Python")));
    if let Some(home) = folder("HOME").or_else(|| folder("USERPROFILE")) {
        prefixes.push(home.join(".local"));
        let tool_folders = [
            ".local/share/uv/tools",
            ".local/share/pipx/venvs",
            ".local/pipx/venvs",
            "pipx/venvs",
            "AppData/Roaming/uv/tools",
        ];
        for tools in tool_folders {
            prefixes.extend(["harmonyrun", "hypium"].map(|tool| home.join(tools).join(tool)));
        }
        let version_folders = [
            ".pyenv/versions",
            ".pyenv/pyenv-win/versions",
            ".asdf/installs/python",
            ".local/share/mise/installs/python",
            "Library/Python",
        ];
        by_version.extend(version_folders.map(|versions| home.join(versions)));
    }
    for parent in by_version {
        let Ok(versions) = parent.read_dir() else { continue };
        prefixes.extend(versions.flatten().map(|version| version.path()));
    }
    prefixes
}
