//! The command line's grammar and help.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use jiff::{Span, Timestamp, civil::Date, tz::TimeZone};

use crate::model::{JobId, Name, Url, User};

/// Runs science tools for AI assistants, each call in its own hardened container.
///
/// Commands go to this machine's shared server, if one is installed. Otherwise settings and state
/// are in FUMEHOOD_HOME (default: ~/.local/share/fumehood), and a server starts when it is needed.
#[derive(Parser)]
#[command(name = "fumehood", version, after_help = "Start with: fumehood demo")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Report as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// A server to reach over HTTP, with the token in FUMEHOOD_TOKEN
    #[arg(long, global = true, env = "FUMEHOOD_URL")]
    pub url: Option<Url>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Build what is missing, run a real search, and say how to connect an assistant
    Demo,
    /// Print an assistant's configuration, or merge it in
    Connect(Connect),
    /// Run a tool, with its log as it comes
    #[command(
        after_help = "Example: fumehood run run_homology_search query=@hbb.fasta database=demo top_n=5"
    )]
    Run(Run),
    #[command(flatten)]
    Job(JobCommand),
    /// Build, pin and list images
    #[command(subcommand)]
    Image(ImageCommand),
    /// Register and prepare databases
    #[command(subcommand)]
    Db(DatabaseCommand),
    /// Make and revoke bearer tokens for HTTP
    #[command(subcommand)]
    Token(TokenCommand),
    /// Change what one user may do
    #[command(subcommand)]
    User(UserCommand),
    /// Start no more jobs. Running ones go on, new ones queue, and it lasts until `resume`
    Drain {
        /// Only this card, by its index or UUID
        #[arg(long)]
        gpu: Option<String>,
    },
    /// Start jobs again, on the server and every drained card
    Resume {
        /// Only this card, by its index or UUID. One that was set aside must be named
        #[arg(long)]
        gpu: Option<String>,
    },
    /// List the jobs that failed three times by the server's own faults
    Parked,
    /// Run a parked job again, as a new job of its owner's
    Retry {
        #[arg(required_unless_present = "all")]
        id: Option<JobId>,
        /// Every parked job
        #[arg(long, conflicts_with = "id")]
        all: bool,
    },
    /// Show who called and ran what
    Audit {
        #[command(flatten)]
        report: Report,
        /// Only entries with this event
        #[arg(long, value_parser = ["accepted", "joined", "succeeded", "failed", "cancelled", "called", "refused", "admin"])]
        event: Option<String>,
        /// Only entries about this job
        #[arg(long, value_name = "ID")]
        job: Option<JobId>,
        /// How many of the newest
        #[arg(long, default_value_t = 1000)]
        limit: u32,
    },
    /// Show jobs and GPU time, by default for this month. Admins see everyone's
    Usage(Report),
    /// Check the settings, the policy and the manifests
    #[cfg(server)]
    Check,
    /// Test the engine, the GPUs and the disk, run a probe job, and say how to mend each fault
    Doctor {
        /// Also send a test alert to the webhook
        #[arg(long)]
        alert: bool,
        /// Also fold a known protein with each installed model, and check the result
        #[arg(long)]
        fold: bool,
    },
    /// Set up a shared server: its user, its home and a systemd unit. Run it again to upgrade
    #[cfg(server)]
    #[command(after_help = "Example: sudo target/release/fumehood install --home /data/fumehood")]
    Install {
        /// Where settings and results lie [default: /var/lib/fumehood, or where they are now]
        #[arg(long, value_name = "DIR")]
        home: Option<PathBuf>,
        /// Set it up in the system image under this folder, and start nothing
        #[arg(long, value_name = "DIR")]
        root: Option<PathBuf>,
    },
    /// Run the server in the foreground
    #[cfg(server)]
    Serve {
        /// Where to serve HTTP, or `none` [default: 127.0.0.1:7333]
        #[arg(long, value_name = "ADDR")]
        listen: Option<crate::policy::Listen>,
        #[arg(long, hide = true)]
        own_session: bool,
    },
    /// Speak MCP on standard input and output. Assistants run this
    Stdio,
    /// Stop the server. Running jobs go on, and the next server collects them
    Stop,
    #[command(hide = true)]
    StartInBackground,
}

#[derive(Args)]
pub struct Run {
    pub tool: String,
    /// KEY=VALUE, KEY=@FILE, or KEY=@- for standard input
    #[arg(value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub arguments: Vec<(String, String)>,
    /// Print the job's id and return at once
    #[arg(long)]
    pub detach: bool,
    /// Show only the result
    #[arg(short, long)]
    pub quiet: bool,
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

#[derive(Subcommand)]
pub enum JobCommand {
    /// List your jobs, newest first
    Jobs {
        #[arg(long, value_parser = ["queued", "running", "succeeded", "failed", "cancelled"])]
        state: Option<String>,
        #[arg(long)]
        tool: Option<String>,
        #[arg(long, default_value_t = 20)]
        limit: usize,
    },
    /// Show a job's state
    Status { id: JobId },
    /// Print a job's log
    Logs {
        id: JobId,
        /// Go on until the job ends
        #[arg(short, long)]
        follow: bool,
    },
    /// Wait for a job, and show its result
    Result { id: JobId },
    /// Save a job's files. No file is overwritten
    Get {
        id: JobId,
        /// [default: a folder named as the job]
        dir: Option<PathBuf>,
    },
    /// Cancel a job
    Cancel { id: JobId },
    /// Delete a finished job's inputs, log and files
    Delete { id: JobId },
}

#[derive(Subcommand)]
pub enum ImageCommand {
    /// Build shipped images, and pin each as fumehood/NAME. `image list` has their names
    #[command(after_help = "Example: fumehood image build hmmer esmfold openmm")]
    Build {
        #[arg(required = true)]
        names: Vec<String>,
        /// Build for GPUs, even if this host has none
        #[arg(long)]
        cuda: bool,
        /// Build on this image instead of the pinned one
        #[arg(long, value_name = "IMAGE")]
        base: Option<String>,
    },
    /// Move an image's pin to what its tag names now
    Pin { image: String },
    /// List the images that manifests name
    List,
}

#[derive(Subcommand)]
pub enum DatabaseCommand {
    /// Register a database where it lies. Nothing is copied or changed
    #[command(after_help = "Example: fumehood db add swissprot /data/uniprot_sprot.fasta.gz")]
    Add {
        name: Name,
        /// A FASTA or HMM file; a prebuilt database; or a folder of structures, weights or anything else
        path: PathBuf,
        /// What it holds. Assistants choose a database by this
        #[arg(long)]
        description: Option<String>,
    },
    /// Download and register swissprot, pfam, pdb, or the weights esmfold, alphafold, boltz or prostt5
    #[command(after_help = "Example: fumehood db fetch swissprot")]
    Fetch {
        name: Name,
        /// The checksum that its largest file must have
        #[arg(long)]
        sha256: Option<String>,
    },
    /// Index a database for an engine. Small ones are indexed on first use without this
    Prepare {
        name: Name,
        engine: Name,
        /// Don't ask before using the disk space
        #[arg(short, long)]
        yes: bool,
    },
    /// List the databases and the engines that can read each
    List,
    /// Forget a database and delete its indexes. The original stays
    Remove { name: Name },
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Print a new token. It is shown only this once
    Create {
        #[arg(required_unless_present = "metrics")]
        user: Option<User>,
        /// A token for Prometheus, which reads /metrics and nothing else
        #[arg(long, conflicts_with = "user")]
        metrics: bool,
        /// How long it works, such as 12h or 90d [default: until it is revoked]
        #[arg(long, value_name = "TIME", value_parser = time_from_now)]
        expires: Option<Timestamp>,
    },
    /// List the tokens' ids and users
    List,
    /// Revoke one token by its id, or all of a user's
    Revoke {
        #[arg(value_name = "ID|USER")]
        which: String,
    },
}

fn time_from_now(text: &str) -> Result<Timestamp, &'static str> {
    let later =
        |span: Span| Timestamp::now().to_zoned_datetime(TimeZone::UTC).checked_add(span).ok();
    let time = text.parse().ok().filter(|span: &Span| span.is_positive()).and_then(later);
    time.map(|time| time.timestamp()).ok_or("expected a time such as 12h, 90d or 1y")
}

#[derive(Subcommand)]
pub enum UserCommand {
    /// Add GPU hours for this month
    Grant { user: User, hours: f64 },
    /// Block every credential of theirs, and cancel their jobs
    Disable { user: User },
    /// Let a disabled user in again
    Enable { user: User },
    /// Give their results to another user. Their usage and audit trail stay theirs
    Transfer { from: User, to: User },
    /// Delete all their inputs and results for good. Their usage and audit trail stay
    Purge {
        user: User,
        /// Don't ask first
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Args)]
pub struct Report {
    /// Only this user's
    #[arg(long)]
    pub user: Option<User>,
    /// The first day, in UTC
    #[arg(long, value_name = "YYYY-MM-DD")]
    pub since: Option<Date>,
    /// The last day, in UTC
    #[arg(long, value_name = "YYYY-MM-DD")]
    pub until: Option<Date>,
    /// Report as CSV
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
}

#[derive(Args)]
pub struct Connect {
    pub client: Assistant,

    /// Merge it into the client's file
    #[arg(long)]
    pub write: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Assistant {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    Codex,
    Vscode,
}
