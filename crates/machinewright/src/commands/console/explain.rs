//! Reads from a console log how a server's attempt to join ended.
//!
//! The explanations are fixed texts. They quote nothing from the log, which may hold a token.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Diagnosis {
    Joined,
    Failed(Cause),
    /// kubeadm found the cluster and trusted it, and has not reported success since.
    Discovered,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    ApiServerUnreachable,
    TokenExpired,
    WrongCa,
    KubeadmMissing,
    NoDataSource,
}

/// The latest evidence wins, since kubeadm retries and a log can span several boots.
pub(super) fn diagnose(log: &str) -> Diagnosis {
    if let Some(diagnosis) = log.lines().rev().find_map(evidence) {
        return diagnosis;
    }
    // kubeadm's own deadline can cut its last request short, whatever was wrong before. So a
    // timeout means that nothing answers only where the log shows no answer at all.
    let is_timeout =
        |line: &str| line.contains("deadline exceeded") || line.contains("Timeout exceeded");
    if log
        .lines()
        .any(|line| is_discovery(line) && is_timeout(line))
    {
        Diagnosis::Failed(Cause::ApiServerUnreachable)
    } else {
        Diagnosis::Unknown
    }
}

fn evidence(line: &str) -> Option<Diagnosis> {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| line.contains(phrase));
    let cause = if says(&["This node has joined the cluster"]) {
        return Some(Diagnosis::Joined);
    } else if says(&["signature and contents are valid and", "[kubelet-start]"]) {
        return Some(Diagnosis::Discovered);
    } else if says(&["not find a JWS signature", "or it has expired"]) {
        Cause::TokenExpired
    } else if is_discovery(line) && says(&["are pinned", "signed by unknown authority"]) {
        Cause::WrongCa
    } else if is_discovery(line) && says(&["dial tcp", "connection reset", "handshake timeout"]) {
        Cause::ApiServerUnreachable
    } else if says(&["kubeadm: not found", "kubeadm: command not found"]) {
        Cause::KubeadmMissing
    } else if says(&["No instance datasource found", "Used fallback datasource"]) {
        Cause::NoDataSource
    } else {
        return None;
    };
    Some(Diagnosis::Failed(cause))
}

/// Other programs on the console fail to connect too.
fn is_discovery(line: &str) -> bool {
    line.contains("cluster-info") || line.contains("[discovery]")
}

impl Diagnosis {
    pub(super) fn explanation(self) -> &'static str {
        match self {
            Self::Joined => "kubeadm says that this server has joined the cluster.",
            Self::Failed(cause) => cause.explanation(),
            Self::Discovered => {
                "kubeadm reached the API server and trusts it, but has not finished joining.\n\
                 If that lasts, look for a pending request with `kubectl get csr`, and read the \
                 end of the log without --explain."
            }
            Self::Unknown => {
                "The console log shows none of the usual causes.\n\
                 A server that has only just started needs a minute or two, so try again. If this \
                 lasts, read the log without --explain, or look further back with --tail. A log \
                 with no line from cloud-init suggests that it found no data source: check that \
                 the provider spec has `configDrive: true`."
            }
        }
    }
}

impl Cause {
    fn explanation(self) -> &'static str {
        match self {
            Self::ApiServerUnreachable => {
                "The server cannot reach the API server.\n\
                 Check its security groups, its network's routes and DNS. If the address in the \
                 ConfigMap kube-public/cluster-info is not one that servers can reach, give the \
                 operator --api-server-endpoint. Then replace the Machine."
            }
            Self::TokenExpired => {
                "The join token has expired, or the cluster does not know it.\n\
                 Use `.Token` in the user data rather than a fixed token, and raise the operator's \
                 --token-ttl if servers are slow to boot. kube-controller-manager must run its \
                 bootstrapsigner controller. Then replace the Machine."
            }
            Self::WrongCa => {
                "The server does not trust the API server's CA.\n\
                 Use `.CACertHashes` in the user data rather than a fixed hash, and check that the \
                 endpoint belongs to this cluster. Then replace the Machine."
            }
            Self::KubeadmMissing => {
                "kubeadm is missing from the server.\n\
                 Use an image that has it, or install it at the start of `runcmd` in the user \
                 data. Then replace the Machine."
            }
            Self::NoDataSource => {
                "cloud-init found no data source, so the user data never ran.\n\
                 Set `configDrive: true` in the provider spec, or give the server's network DHCP \
                 and a metadata service. Then replace the Machine."
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Cause::*;
    use super::Diagnosis::*;
    use super::*;

    const REQUEST: &str = "[discovery] Retrying due to error: failed to request the cluster-info \
        ConfigMap: Get \"https://10.0.0.1:6443/api/v1/namespaces/kube-public/configmaps/cluster-info\"";
    const REFUSED: &str = "dial tcp 10.0.0.1:6443: connect: connection refused";
    const TIMEOUT: &str = "context deadline exceeded";
    const UNSIGNED: &str = "[discovery] Retrying due to error: could not find a JWS signature in \
        the cluster-info ConfigMap for token ID \"abcdef\"";
    const TRUSTED: &str = "[discovery] Cluster info signature and contents are valid and TLS \
        certificate validates against pinned roots, will use API Server \"10.0.0.1:6443\"";
    const JOINED: &str = "This node has joined the cluster:";

    fn of(lines: &[&str]) -> Diagnosis {
        let lines = lines.iter().map(|it| format!("cloud-init[7]: {it}\r\n"));
        diagnose(&lines.collect::<String>())
    }

    fn request(error: &str) -> String {
        format!("{REQUEST}: {error}")
    }

    #[test]
    fn each_cause_is_named() {
        let unpinned = "couldn't validate the identity of the API Server: cluster CA found in \
            cluster-info ConfigMap is invalid: none of the public keys \"sha256:00\" are pinned";
        let silence = "request canceled (Client.Timeout exceeded while awaiting headers)";
        for (line, cause) in [
            (&*request(REFUSED), ApiServerUnreachable),
            (&request("dial tcp: no such host"), ApiServerUnreachable),
            (&request(TIMEOUT), ApiServerUnreachable),
            (&request(silence), ApiServerUnreachable),
            (UNSIGNED, TokenExpired),
            (unpinned, WrongCa),
            (&request("certificate signed by unknown authority"), WrongCa),
            ("runcmd: 3: kubeadm: not found", KubeadmMissing),
            ("line 3: kubeadm: command not found", KubeadmMissing),
            ("[WARNING]: No instance datasource found!", NoDataSource),
            ("[WARNING]: Used fallback datasource", NoDataSource),
        ] {
            assert_eq!(of(&["booting", line, "finished"]), Failed(cause), "{line}");
        }
    }

    #[test]
    fn trouble_that_passed_is_no_cause() {
        assert_eq!(of(&[&request(REFUSED), UNSIGNED]), Failed(TokenExpired));
        assert_eq!(of(&[UNSIGNED, TRUSTED]), Discovered);
        assert_eq!(of(&[&request(TIMEOUT), TRUSTED, JOINED]), Joined);
    }

    #[test]
    fn a_last_request_that_was_cut_short_does_not_hide_the_cause() {
        assert_eq!(of(&[UNSIGNED, &request(TIMEOUT)]), Failed(TokenExpired));
    }

    #[test]
    fn the_errors_of_other_programs_are_no_cause() {
        let others = [REFUSED, TIMEOUT, "certificate signed by unknown authority"];
        assert_eq!(of(&others), Unknown);
        assert_eq!(of(&[]), Unknown);
    }
}
