use super::*;

fn plan(more: &str) -> Result<Plan> {
    let words = format!("--tls-cert-file=/dev/null --tls-private-key-file=/dev/null {more}");
    from(Flags::parse(&Vec::from_iter(words.split_whitespace().map(String::from)))?, Controllers::None)
}

#[test]
fn the_flags_of_envtest_bring_no_warning() {
    let plan = plan(
        "--allow-privileged=true --authorization-mode=RBAC --bind-address=::1 --secure-port=1234 --cert-dir=a
         --disable-admission-plugins=ServiceAccount --service-cluster-ip-range=10.0.0.0/24 --insecure-port=0
         --service-account-issuer=https://a/ --service-account-key-file=a --service-account-signing-key-file=/dev/null",
    );
    let Plan { address, options, warnings, .. } = plan.unwrap();
    assert_eq!((address.to_string().as_str(), warnings.len()), ("[::1]:1234", 0));
    assert_eq!(options.disabled_plugins, [Plugin::ServiceAccount]);
    assert_eq!(
        (options.service_range.to_string(), options.audiences),
        ("10.0.0.0/24".into(), vec!["https://a/".into()])
    );
    assert!(!options.authorizes_nodes && !options.always_allows);
}

#[test]
fn node_ports_have_three_forms() {
    for (text, range) in [("80-90", 80..=90), ("80+5", 80..=85), ("80", 80..=80)] {
        assert_eq!(plan(&format!("--service-node-port-range={text}")).unwrap().options.node_ports, range);
    }
}

#[test]
fn what_is_not_acted_on_is_warned_of_by_name() {
    for (flag, named) in [
        ("--feature-gates=A=true --feature-gates=B=false", "A=true,B=false"),
        ("--enable-admission-plugins=Priority,NodeRestriction", "plugins NodeRestriction has"),
        ("--service-cluster-ip-range=10.0.0.0/24,fd00::/108", "fd00::/108"),
        ("--audit-log-path=-", "--audit-log-path"),
        ("--allow-privileged=false", "--allow-privileged"),
        ("--service-account-key-file=a", "--service-account-key-file"),
    ] {
        let warnings = plan(flag).unwrap().warnings;
        assert!(matches!(&warnings[..], [only] if only.contains(named)), "{flag}: {warnings:?}");
    }
}

#[test]
fn what_cannot_be_done_without_is_refused_by_name() {
    for (flag, named) in [
        ("--insecure-port=8080", "--insecure-port"),
        ("--authorization-mode=RBAC,Webhook", "Webhook"),
        ("--authorization-mode=Node", "RBAC"),
        ("--oidc-client-id=a", "--oidc-client-id"),
        ("--enable-admission-plugins=Priorty", "Priorty"),
        ("--enable-admission-plugins=Priority --disable-admission-plugins=Priority", "in both"),
        ("--service-cluster-ip-range=fd00::/108", "IPv4"),
        ("--service-cluster-ip-range=10.0.0.0/31", "8 addresses"),
        ("--service-cluster-ip-range=10.0.0.0/24,10.1.0.0/24", "only one"),
        ("--client-ca-file=/dev/null", "no certificate"),
        ("--service-node-port-range=9-1", "9-1"),
        ("--service-node-port-range=65535+1", "FIRST-LAST"),
        ("--runtime-config=api/all=maybe", "maybe"),
        ("--token-auth-file=missing.csv", "missing.csv"),
        ("--secure-port=70000", "--secure-port"),
    ] {
        let refusal = plan(flag).err().unwrap().to_string();
        assert!(refusal.contains(named), "{flag}: {refusal}");
    }
}
