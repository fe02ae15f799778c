//! The examples of the README, the manual and `--help`, run as they are written.
//!
//! A page's blocks run in order, in one shell, in a folder that has what `coracle examples` writes:
//!
//! | Fence | What is done with it |
//! |---|---|
//! | `sh` | It is run |
//! | `sh no-run` | It needs another machine, a registry or root, or never ends. Its `coracle` commands are only parsed |
//! | `yaml` | It is played if it is a scenario, and else a cluster is started with it |
//! | `yaml NAME` | It is saved under that name, for later blocks |
//! | `rust` | It must be a part of a file that `cargo test` runs |
//! | `text`, `toml`, `mermaid` | Nothing |

mod page;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use page::Page;

use super::{Case, cases, expect, kubectl::Kubectl};
use crate::{
    cargo, dist,
    process::Process,
    sandbox::{self, Sandbox},
};

pub(super) const CASES: &[Case] = cases![
    the_readme_works_from_the_archive,
    the_examples_of_each_page_work,
    every_link_leads_somewhere,
    every_command_has_examples_that_parse,
    completions_complete,
    colour_is_for_terminals_that_want_it,
];

/// `why` and `validate` fail when they find something. Whatever the page leaves running is stopped.
const OPENING: &str = r#"set -euo pipefail
coracle() {
    case $1 in
        why | validate) command coracle "$@" 2> "$HOME/errors" || ! grep ^error "$HOME/errors" >&2 ;;
        *) command coracle "$@" ;;
    esac
}
trap 'find "$PWD" "$HOME" -name pid -printf "%h\0" | xargs -0rn1 coracle down --dir > /dev/null' EXIT
"#;

/// What a page supposes that its reader has.
const GIVENS: &[(&str, &str)] = &[
    ("clock", "coracle up"),
    ("durability", "coracle up --name shop"),
    ("node-failure", "coracle up -f shop.yaml; echo '{}' | tee kernel-monitor.json ntp.json"),
    (
        "reports",
        "mkdir -p artifacts logs/ci-e2e/1/artifacts; coracle test scenarios/drain.yaml --junit junit.xml
        tee mon.xml tue.xml artifacts/junit.xml logs/ci-e2e/1/artifacts/junit.xml < junit.xml
        echo '{}' > logs/ci-e2e/1/finished.json",
    ),
    ("scenarios", "cp scenarios/web.yaml ."),
    ("simulated-pods", "coracle up -f scenarios/web.yaml"),
    ("snapshots", PRODUCTION),
    ("twin", PRODUCTION),
];

const PRODUCTION: &str = "sed s/workers/nodes-us-east-2a/ shop.yaml | coracle up --name production -f -
    kubectl config rename-context coracle-production prod
    kubectl get nodes,pods -A -o json -v=10 2> kops-validate.log";

fn pages() -> Result<Vec<Page>> {
    let mut paths =
        fs::read_dir(cargo::workspace().join("docs"))?.map(|it| Ok(it?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|it| it == "md"));
    paths.sort();
    paths.iter().map(|path| Page::read(path)).collect()
}

/// In a new home, with the `coracle` of the folder `programs`.
async fn run_script(script: &str, programs: &Path, folder: &Path, kubectl: &Kubectl) -> Result<String> {
    fs::create_dir_all(folder.join("home"))?;
    let tools = kubectl.program().parent().context("kubectl has no folder")?;
    let path = std::env::join_paths([programs, tools, Path::new("/usr/bin"), Path::new("/bin")])?;
    let mut shell = sandbox::isolated(Path::new("bash"), folder, &folder.join("home/.kube/config"));
    shell.env("PATH", path).env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE");
    fs::write(folder.join("home/script"), format!("{OPENING}{script}"))?;
    Process::spawn(shell.arg("home/script"), folder)?.finish_within(Duration::from_secs(180)).await?.success()
}

async fn run_here(script: &str, sandbox: &Sandbox, name: &str, kubectl: &Kubectl) -> Result<String> {
    let programs = sandbox.folder().join("bin");
    if fs::create_dir(&programs).is_ok() {
        std::os::unix::fs::symlink(sandbox.binary(), programs.join("coracle"))?;
    }
    run_script(script, &programs, &sandbox.folder().join(name), kubectl).await
}

async fn the_readme_works_from_the_archive(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let archive = dist::pack(sandbox.binary(), sandbox.folder(), Compression::none())?;
    let unpack = "cd ..; sha256sum --check *.sha256; tar -xf *.tar.gz";
    run_script(unpack, Path::new("/bin"), &sandbox.folder().join("unpack"), kubectl).await?;
    let unpacked = PathBuf::from(archive.to_string_lossy().trim_end_matches(".tar.gz"));
    expect::mentions(
        &fs::read_to_string(unpacked.join("THIRD-PARTY-LICENSES"))?,
        &["tokio v1", "Permission is hereby"],
    )?;
    let readme = Page::read(&unpacked.join("README.md"))?;
    readme.check_links()?;
    run_script(&readme.script()?, &unpacked, &sandbox.folder().join("reader"), kubectl).await.map(drop)
}

async fn the_examples_of_each_page_work(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let mut failures = Vec::new();
    for page in pages()? {
        let (name, script) = (page.name(), page.script()?);
        let given = GIVENS.iter().find(|(page, _)| *page == name).map_or("", |(_, given)| given);
        let outcome = run_here(&format!("coracle examples .\n{given}\n{script}"), sandbox, &name, kubectl).await;
        failures.extend(outcome.err().map(|error| format!("{name}: {error:#}")));
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

async fn every_link_leads_somewhere(_: &Sandbox, _: &Kubectl) -> Result<()> {
    let readme = Page::read(&cargo::workspace().join("README.md"))?;
    pages()?.iter().try_for_each(|page| {
        ensure!(readme.text.contains(&format!("(docs/{}.md", page.name())), "the README omits {}", page.name());
        page.check_links()
    })
}

async fn every_command_has_examples_that_parse(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let (mut commands, mut script) = (vec![String::new()], String::new());
    while let Some(command) = commands.pop() {
        let help = sandbox.spawn(&format!("{command} --help"))?.finish().await?.success()?;
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let names = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
        commands.extend(names.map(|name| format!("{command} {name}")));
        let examples = help.split_once("\nExample").with_context(|| format!("`{command}` has no examples"))?.1;
        // Two spaces set a remark apart.
        script.extend(examples.lines().filter_map(|line| page::parse_only(line.trim().split("  ").next()?)));
    }
    expect::mentions(&script, &["coracle node heal", "coracle up"])?;
    run_here(&script, sandbox, "help", kubectl).await.map(drop)
}

async fn completions_complete(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let script = r#"set +eu; source <(coracle completions bash)
        complete_words() { COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _coracle "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"; }
        complete_words coracle val; complete_words coracle up --prov; complete_words coracle up --store me"#;
    expect::reads(&run_here(script, sandbox, "shell", kubectl).await?, "validate --provider memory")
}

async fn colour_is_for_terminals_that_want_it(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let commands = "coracle --help; coracle test scenarios/drain.yaml; coracle down; true";
    for (line, has_colour) in [
        (format!("TERM=xterm script -qec '{commands}' /dev/null"), true),
        (format!("TERM=xterm NO_COLOR=1 script -qec '{commands}' /dev/null"), false),
        (format!("TERM=xterm sh -c '{commands}' 2>&1"), false),
    ] {
        let printed = run_here(&format!("coracle examples .\n{line}"), sandbox, "colour", kubectl).await?;
        for word in ["Usage:", "ok  ", "error:"] {
            let is_coloured = printed.contains(&format!("{word}\x1b[0m"));
            ensure!(
                printed.contains(word) && is_coloured == has_colour,
                "{word:?} is wrong after {line}:\n{printed:?}"
            );
        }
    }
    Ok(())
}
