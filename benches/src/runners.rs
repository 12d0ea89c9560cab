//! Who runs a row, and building and starting each of them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use bpvm::Tier;
use bpvm_bench_common::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Runner {
    Rust,
    Auto,
    Jit,
    Interp,
    Luajit,
    LuauNative,
    Luau,
    Roto,
}

/// One process's report.
#[derive(Clone, Copy)]
pub struct Sample {
    pub figure: f64,
    pub result: f64,
    pub peak_mebibytes: f64,
}

const HERE: &str = env!("CARGO_MANIFEST_DIR");

/// The folder that this program has been built into. The peers are built into it too.
fn binaries() -> Result<PathBuf, Failure> {
    Ok(std::env::current_exe()?.parent().ok_or("the program is in no folder")?.to_owned())
}

fn cargo_build(folder: &Path, arguments: &str) -> Result<(), Failure> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(folder)
        .args(["build", "--release", "--locked", "--quiet"])
        .args(arguments.split(' '));
    cargo
        .arg("--target-dir")
        .arg(binaries()?.parent().ok_or("the program is in no target folder")?);
    // Without it, Luau keeps its assertions.
    let status = cargo.env("LUAU_CXXFLAGS", "-DNDEBUG").status()?;
    if status.success() { Ok(()) } else { Err(format!("`cargo build {arguments}` failed").into()) }
}

impl Runner {
    pub fn title(self) -> &'static str {
        match self {
            Self::Rust => "Rust",
            Self::Auto => "bpvm",
            Self::Jit => "bpvm `jit`",
            Self::Interp => "bpvm `interp`",
            Self::Luajit => "LuaJIT",
            Self::LuauNative => "Luau native",
            Self::Luau => "Luau",
            Self::Roto => "Roto",
        }
    }

    /// A peer's program, and how it is built.
    fn peer(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Rust | Self::Auto | Self::Jit | Self::Interp => None,
            Self::Luajit => Some(("peer-luajit", "-p bpvm-bench-lua --features luajit")),
            Self::LuauNative | Self::Luau => {
                Some(("peer-luau", "-p bpvm-bench-lua --features luau"))
            }
            Self::Roto => Some(("peer-roto", "-p bpvm-bench-roto")),
        }
    }

    pub fn build(self, row: &str) -> Result<(), Failure> {
        match self.peer() {
            Some((_, arguments)) => cargo_build(Path::new(HERE), arguments),
            None if row == "start_up" => cargo_build(&Path::new(HERE).join(".."), "-p bpvm-cli"),
            None => Ok(()),
        }
    }

    pub fn program(self) -> Result<PathBuf, Failure> {
        match self.peer() {
            Some((name, _)) => Ok(binaries()?.join(name)),
            None => Ok(std::env::current_exe()?),
        }
    }

    /// What it is called on a command line.
    pub fn name(self) -> Result<String, Failure> {
        let value = clap::ValueEnum::to_possible_value(&self).ok_or("the runner has no name")?;
        Ok(value.get_name().to_owned())
    }

    /// Which of bpvm's tiers it is.
    pub fn tier(self) -> Result<Tier, Failure> {
        match self {
            Self::Auto => Ok(Tier::Auto),
            Self::Jit => Ok(Tier::Jit),
            Self::Interp => Ok(Tier::Interp),
            other => Err(format!("{} is not a tier of bpvm", other.title()).into()),
        }
    }

    pub fn sample(self, row: &str) -> Result<Sample, Failure> {
        if row == "start_up" {
            return self.start_up();
        }
        let line = output_of(Command::new(self.program()?).args(["measure", &self.name()?, row]))?;
        match line.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?[..] {
            [figure, result, peak] => Ok(Sample { figure, result, peak_mebibytes: peak / 1024.0 }),
            _ => Err(format!("{} said `{line}`", self.title()).into()),
        }
    }

    /// The whole of `bp run`, in milliseconds, as a shell sees it.
    fn start_up(self) -> Result<Sample, Failure> {
        let mut bp = Command::new(binaries()?.join("bp"));
        let script = format!("{HERE}/programs/bp/one_line.bp");
        let start = Instant::now();
        let result = output_of(bp.args([
            "run",
            &script,
            "--tier",
            if self == Self::Auto { "auto" } else { "interp" },
        ]))?;
        let figure = start.elapsed().as_secs_f64() * 1e3;
        Ok(Sample { figure, result: result.trim().parse()?, peak_mebibytes: f64::NAN })
    }
}

pub fn output_of(command: &mut Command) -> Result<String, Failure> {
    let ran = command.output()?;
    if !ran.status.success() {
        return Err(format!("{command:?} failed:\n{}", String::from_utf8_lossy(&ran.stderr)).into());
    }
    Ok(String::from_utf8(ran.stdout)?)
}
