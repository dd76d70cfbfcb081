//! One module a command. Results go to standard output, progress to standard error.

mod adopt;
mod check;
mod completions;
mod console;
mod crds;
mod diff;
mod doctor;
mod init;
mod orphans;
mod plan;
mod reference;
mod release;
mod render;
mod rollout;
pub(crate) mod run;
mod schema;
mod status;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run the controllers
    Run(Box<run::Args>),
    /// Print the CustomResourceDefinitions
    Crds,
    /// Print JSON Schemas that include the provider specs, for editors and kubeconform
    Schema(schema::Args),
    /// Write a first MachineSet or NodePool with its Secrets, from a clouds.yaml and what its cloud offers
    Init(Box<init::Args>),
    /// Tell whether this cloud and this cluster will work, with a remedy for each problem. Changes nothing
    Doctor(doctor::Args),
    /// Validate manifests, and show what they would make. Changes nothing, and needs no cluster
    Check(check::Args),
    /// Show what applying manifests would do to the live Machines. Changes nothing
    Diff(diff::Args),
    /// Show which servers NodePools would make for a workload, and why. Changes nothing, and needs no cluster
    Plan(plan::Args),
    /// Print the user data that a Machine would get, with a placeholder token
    Render(render::Args),
    /// Show NodePools, MachineSets and Machines as a tree, with the cause of every wait
    Status(status::Args),
    /// Follow, pause, resume or restart the rollout of a MachineSet or a NodePool
    #[command(subcommand)]
    Rollout(rollout::Command),
    /// Print a Machine's console log, which may hold secrets
    Console(console::Args),
    /// List, and on request delete, cloud resources that have lost their Machine
    Orphans(orphans::Args),
    /// Make Machines for servers that exist, without restarting them. Shows what it would take, and asks
    Adopt(adopt::Args),
    /// Delete a Machine, and leave its server running without our marks. Shows what it would let go, and asks
    Release(release::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Print a page of the manual's reference, for `make generate`
    #[command(hide = true)]
    Reference(reference::Args),
}

impl Command {
    pub(crate) async fn execute(self) -> anyhow::Result<Outcome> {
        match self {
            Self::Run(args) => run::execute(*args).await,
            Self::Console(args) => console::execute(args).await,
            Self::Orphans(args) => orphans::execute(args).await,
            Self::Adopt(args) => adopt::execute(args).await,
            Self::Release(args) => release::execute(args).await,
            Self::Init(args) => init::execute(&args).await,
            Self::Completions(args) => completions::execute(&args),
            Self::Reference(args) => reference::execute(&args),
            Self::Crds => crds::execute(),
            Self::Schema(args) => schema::execute(&args),
            Self::Doctor(args) => doctor::execute(&args).await,
            Self::Check(args) => check::execute(&args).await,
            Self::Diff(args) => Ok(diff::execute(&args).await),
            Self::Plan(args) => plan::execute(&args).await,
            Self::Render(args) => render::execute(&args),
            Self::Rollout(command) => rollout::execute(command).await,
            Self::Status(args) => status::execute(args).await,
        }
    }
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Fine,
    /// They have been reported already.
    Problems,
    /// It failed, and has said why. For a command whose exit status 1 is an answer.
    NoAnswer,
}

impl Outcome {
    fn problems_if(found: bool) -> Self {
        if found { Self::Problems } else { Self::Fine }
    }
}

/// An error in the command line that clap cannot see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct WrongUsage(pub(crate) String);
