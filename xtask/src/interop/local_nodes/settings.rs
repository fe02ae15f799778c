//! What a container finds around it: variables, files and privileges.

use anyhow::Result;
use serde_json::json;

use super::lab::{Lab, STAY};
use crate::interop::expect;

pub async fn variables_are_expanded_and_volumes_follow_their_sources(lab: &Lab<'_>) -> Result<()> {
    lab.kubectl.run("create configmap look --from-literal colour=red").await?;
    lab.kubectl.run("create secret generic key --from-literal word=sesame").await?;
    let settings = json!({
        "envFrom": [{"configMapRef": {"name": "look"}}],
        "env": [
            {"name": "WORD", "valueFrom": {"secretKeyRef": {"name": "key", "key": "word"}}},
            {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": "BOTH", "value": "$(colour)-$(WORD)"},
        ],
        "volumeMounts": [
            {"name": "look", "mountPath": "/look"},
            {"name": "look", "mountPath": "/etc/colour", "subPath": "colour"},
            {"name": "mixed", "mountPath": "/mixed"},
        ],
    });
    let labels = json!({"downwardAPI": {"items": [{"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}]}});
    let volumes = json!([
        {"name": "look", "configMap": {"name": "look"}},
        {"name": "mixed", "projected": {"sources": [{"secret": {"name": "key"}}, labels]}},
    ]);
    let container = lab.container("main", &format!("echo '$(POD) $$(POD)'; {STAY}"), settings);
    lab.start("reader", container, json!({"volumes": volumes})).await?;
    lab.soon_shows("logs reader", &["reader $(POD)"]).await?;
    let read = "echo $BOTH; awk 1 /look/colour /etc/colour /mixed/word";
    expect::reads(&lab.sh("reader", read).await?, "red-sesame red red sesame")?;

    lab.kubectl.run(r#"patch configmap look -p {"data":{"colour":"blue"}}"#).await?;
    lab.kubectl.run("label pod reader tier=gold").await?;
    lab.soon_in("reader", "grep blue /look/colour && grep gold /mixed/labels").await?;
    expect::reads(&lab.sh("reader", read).await?, "red-sesame blue red sesame")
}

pub async fn the_security_context_binds(lab: &Lab<'_>) -> Result<()> {
    // Making a user namespace takes no capability, so only seccomp refuses it.
    let report = "id -u; id -G; grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/self/status
                  touch /tmp/file 2>&1 && echo writable; unshare -U echo unshared 2>&1; echo end";
    let strict = json!({"securityContext": {
        "runAsUser": 1000, "runAsGroup": 2000, "readOnlyRootFilesystem": true, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]}, "seccompProfile": {"type": "RuntimeDefault"},
    }});
    let confined =
        ["1000 2000 3000 CapBnd: 0000000000000400 NoNewPrivs: 1 Seccomp: 2", "Read-only file system", "not permitted"];
    let usual = ["0 0 3000 CapBnd: 00000000a80425fb", "writable unshared"];
    for (pod, settings, expected) in [("confined", strict, &confined[..]), ("usual", json!({}), &usual)] {
        let container = lab.container("main", &format!("{report}; {STAY}"), settings);
        lab.start(pod, container, json!({"securityContext": {"supplementalGroups": [3000]}})).await?;
        lab.soon_shows(&format!("logs {pod}"), &["end"]).await?;
        lab.kubectl.shows(&format!("logs {pod}"), expected).await?;
        expect::mentions(&lab.sh(pod, report).await?, expected)?;
    }
    Ok(())
}
