//! Finds the Kubernetes programs, and installs them into a cache where they are missing.

use std::env::{self, consts};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use ring::digest::{SHA512, digest};

const CONDA_PACKAGES: [&str; 3] = ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"];
const ENVTEST: &str = "envtest-v1.34.1";
const ENVTEST_RELEASES: &str =
    "https://github.com/kubernetes-sigs/controller-tools/releases/download";

/// The path of `etcd`, `kubectl`, `kubeadm` or a `kube-*` server: from `KUBEBUILDER_ASSETS`,
/// `PATH` or the cache, which is filled by a conda client or else from an envtest release.
pub fn program(name: &str) -> PathBuf {
    let found = find(name).or_else(|| {
        let cache = cache();
        fs::create_dir_all(&cache).expect("a cache directory");
        let lock = File::create(cache.join("lock")).expect("a lock file");
        lock.lock().expect("a lock on the cache");
        find(name).or_else(|| install(&cache).and_then(|()| find(name)))
    });
    found.unwrap_or_else(|| {
        panic!(
            "{name} was not found and could not be installed. Put it in PATH or in the directory \
             KUBEBUILDER_ASSETS, or install micromamba or conda to get {} from conda-forge.",
            CONDA_PACKAGES.join(" ")
        )
    })
}

/// Whether the controller manager and the scheduler are there. An envtest release lacks them.
pub fn has_controllers() -> bool {
    program("kube-apiserver");
    find("kube-controller-manager")
        .and(find("kube-scheduler"))
        .is_some()
}

fn cache() -> PathBuf {
    env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| env::home_dir().map(|home| home.join(".cache")))
        .expect("HOME or XDG_CACHE_HOME is set")
        .join("machinewright")
}

fn find(name: &str) -> Option<PathBuf> {
    ["KUBEBUILDER_ASSETS", "PATH"]
        .into_iter()
        .filter_map(env::var_os)
        .flat_map(|paths| env::split_paths(&paths).collect::<Vec<_>>())
        .chain([cache().join("bin")])
        .map(|dir| dir.join(name))
        .find(|path| path.is_file())
}

/// Links the programs into `cache/bin` last, so that an interrupted installation is never used.
fn install(cache: &Path) -> Option<()> {
    let programs = ["micromamba", "mamba", "conda"]
        .iter()
        .find_map(|client| from_conda(client, &cache.join("conda")))
        .or_else(|| from_envtest(cache))?;
    let _ = fs::remove_file(cache.join("bin"));
    std::os::unix::fs::symlink(programs, cache.join("bin")).ok()
}

fn from_conda(client: &str, prefix: &Path) -> Option<PathBuf> {
    Command::new(client).arg("--version").output().ok()?;
    say(&format!(
        "Installing etcd and Kubernetes into {prefix:?} with {client}"
    ));
    let _ = fs::remove_dir_all(prefix);
    run(Command::new(client)
        .args([
            "create",
            "-qy",
            "--override-channels",
            "-c",
            "conda-forge",
            "-p",
        ])
        .arg(prefix)
        .args(CONDA_PACKAGES))?;
    Some(prefix.join("bin"))
}

fn from_envtest(cache: &Path) -> Option<PathBuf> {
    let (platform, sha512) = envtest_release()?;
    let url = format!("{ENVTEST_RELEASES}/{ENVTEST}/{ENVTEST}-{platform}.tar.gz");
    let archive = cache.join("envtest.tar.gz");
    say(&format!("Downloading etcd and Kubernetes from {url}"));
    run(Command::new("curl")
        .args(["-fsSL", &url, "-o"])
        .arg(&archive))?;
    unpack(&archive, sha512, cache)?;
    Some(cache.join("controller-tools/envtest"))
}

fn unpack(archive: &Path, sha512: &str, into: &Path) -> Option<()> {
    if sha512_of(archive)? != sha512 {
        say(&format!("{archive:?} does not have the expected SHA-512"));
        return None;
    }
    run(Command::new("tar")
        .arg("-xzf")
        .arg(archive)
        .arg("-C")
        .arg(into))
}

fn sha512_of(file: &Path) -> Option<String> {
    let sum = digest(&SHA512, &fs::read(file).ok()?);
    Some(sum.as_ref().iter().map(|b| format!("{b:02x}")).collect())
}

fn envtest_release() -> Option<(&'static str, &'static str)> {
    Some(match (consts::OS, consts::ARCH) {
        ("linux", "x86_64") => (
            "linux-amd64",
            "c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0\
             f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd",
        ),
        ("linux", "aarch64") => (
            "linux-arm64",
            "bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63\
             d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903",
        ),
        ("macos", "x86_64") => (
            "darwin-amd64",
            "d9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651\
             b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0",
        ),
        ("macos", "aarch64") => (
            "darwin-arm64",
            "43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffc\
             af759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809",
        ),
        _ => return None,
    })
}

fn run(command: &mut Command) -> Option<()> {
    let failure = match command.output() {
        Ok(output) if output.status.success() => return Some(()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
        Err(error) => error.to_string(),
    };
    say(&format!("{:?} failed: {failure}", command.get_program()));
    None
}

/// Unlike `eprintln!`, this gets past the test runner's capture.
fn say(message: &str) {
    let _ = writeln!(std::io::stderr(), "{message}");
}

#[test]
fn only_an_archive_with_the_right_hash_is_unpacked() {
    let (from, into) = (crate::scratch_dir(), crate::scratch_dir());
    let archive = from.path().join("envtest.tar.gz");
    fs::write(from.path().join("etcd"), "").unwrap();
    let mut tar = Command::new("tar");
    run(tar
        .current_dir(&from)
        .args(["-czf", "envtest.tar.gz", "etcd"]))
    .unwrap();

    assert_eq!(unpack(&archive, "00", into.path()), None);
    assert!(!into.path().join("etcd").exists());
    unpack(&archive, &sha512_of(&archive).unwrap(), into.path()).unwrap();
    assert!(into.path().join("etcd").exists());
}
