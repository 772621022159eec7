//! The crates whose tests are run. The lock file that each publishes pins its dependencies.

/// One version of one crate, and which of its tests to run.
pub struct Suite {
    pub name: &'static str,
    pub version: &'static str,
    pub features: &'static str,
    /// Integration tests to build; if none is named, all of them and the unit tests.
    pub targets: &'static [&'static str],
    /// Tests to leave out, as for libtest's `--skip`.
    pub skip: &'static [&'static str],
    /// Files, each with text to append, that supply what the published package leaves out.
    pub additions: &'static [(&'static str, &'static str)],
}

impl Suite {
    const fn whole(name: &'static str, version: &'static str) -> Self {
        Self {
            name,
            version,
            features: "",
            targets: &[],
            skip: &[],
            additions: &[],
        }
    }

    /// The arguments for each of its test binaries.
    pub fn arguments(&self) -> impl Iterator<Item = &'static str> {
        self.skip.iter().flat_map(|name| ["--skip", name])
    }
}

pub const SUITES: &[Suite] = &[
    Suite::whole("walkdir", "3.1.1"),
    Suite::whole("tempfile", "3.27.0"),
    Suite::whole("rand", "0.10.5"),
    Suite {
        additions: &[("tests/iterator.rs", SERIAL_TEST)],
        ..Suite::whole("signal-hook", "0.4.6")
    },
    Suite {
        features: "bundled",
        ..Suite::whole("rusqlite", "0.40.2")
    },
    Suite::whole("parking_lot", "0.13.0"),
    Suite::whole("crossbeam-channel", "0.5.17"),
    Suite {
        features: "full,test-util",
        targets: TOKIO_TARGETS,
        // These resolve a host name, which may ask a name server.
        skip: &[
            "host_str",
            "connect_addr_host_string",
            "connect_addr_host_str_port_tuple",
        ],
        ..Suite::whole("tokio", "1.53.1")
    },
    Suite::whole("memmap2", "0.9.5"),
    Suite::whole("rayon-core", "1.13.0"),
    Suite::whole("corosensei", "0.3.4"),
    Suite {
        // These leave a process behind on purpose.
        skip: &["test_kill_with_grandchild", "test_pipe_start"],
        ..Suite::whole("duct", "1.1.2")
    },
    Suite::whole("notify", "9.0.1"),
    Suite::whole("region", "4.0.2"),
    Suite {
        // This needs a library that is not published.
        skip: &["doit"],
        ..Suite::whole("backtrace", "0.3.77")
    },
    Suite::whole("libloading", "0.8.9"),
    Suite::whole("stacker", "0.1.25"),
    Suite::whole("sha2", "0.11.3"),
];

/// Stands in for an unpublished dependency that makes signal-hook's tests take turns.
const SERIAL_TEST: &str = "
mod serial_test {
    pub fn lock() -> impl Sized {
        static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
        TURN.lock()
    }
}
";

const TOKIO_TARGETS: &[&str] = &[
    "fs",
    "fs_copy",
    "fs_dir",
    "fs_file",
    "fs_link",
    "io_async_fd",
    "net_unix_pipe",
    "process_arg0",
    "process_issue_2174",
    "process_issue_42",
    "process_kill_on_drop",
    "process_smoke",
    "rt_basic",
    "rt_common",
    "rt_handle_block_on",
    "rt_threaded",
    "signal_ctrl_c",
    "signal_drop_rt",
    "signal_multi_rt",
    "signal_notify_both",
    "signal_twice",
    "signal_usr1",
    "sync_broadcast",
    "sync_mpsc",
    "sync_mutex",
    "sync_notify",
    "sync_oneshot",
    "sync_rwlock",
    "sync_semaphore",
    "sync_watch",
    "task_blocking",
    "tcp_accept",
    "tcp_connect",
    "tcp_echo",
    "tcp_shutdown",
    "tcp_stream",
    "time_interval",
    "time_rt",
    "time_sleep",
    "time_timeout",
    "udp",
    "uds_datagram",
    "uds_stream",
];
