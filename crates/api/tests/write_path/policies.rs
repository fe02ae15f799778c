use super::*;

async fn enact(client: &Client, policy: &str, binding: &str) {
    let rule = "{operations: ['*'], apiGroups: [''], apiVersions: [v1], resources: [configmaps]}";
    for (kind, spec) in [
        ("Policy", format!("matchConstraints: {{resourceRules: [{rule}]}}, {policy}")),
        ("PolicyBinding", format!("policyName: it, {binding}")),
    ] {
        let header = format!("apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmission{kind}");
        create(client, &format!("{{{header}, metadata: {{name: it}}, spec: {{{spec}}}}}")).await.unwrap();
    }
}

#[tokio::test]
async fn a_policy_denies_by_its_parameters_and_in_its_own_words() {
    let client = start(Outside::default()).await;
    config_map(&client, "name: limits, labels: {longest: '3'}").await.unwrap();
    let policy = r#"paramKind: {apiVersion: v1, kind: ConfigMap},
        variables: [{name: longest, expression: 'int(params.metadata.labels.longest)'}],
        validations: [{expression: 'size(request.name) <= variables.longest', reason: Forbidden,
                       messageExpression: '"%d in %s".format([variables.longest, namespaceObject.metadata.name])'}]"#;
    enact(&client, policy, "validationActions: [Deny], paramRef: {name: limits, parameterNotFoundAction: Deny}").await;

    config_map(&client, "name: abc").await.unwrap();
    let refusal = config_map(&client, "name: abcd").await.unwrap_err();
    assert_eq!(refusal.reason.code(), 403);
    assert!(refusal.message.ends_with("'it' with binding 'it' denied request: 3 in default"), "{refusal}");
    let refusal = config_map(&client, "name: a, namespace: kube-system").await.unwrap_err();
    assert!(refusal.message.contains("no params found"), "{refusal}");
}

#[tokio::test]
async fn a_failing_expression_only_warns_where_the_binding_only_warns() {
    let client = start(Outside::default()).await;
    let policy = r#"matchConditions: [{name: allowed, expression: 'authorizer.requestResource.check("delete").allowed()'}],
        validations: [{expression: 'object.absent == 1'}]"#;
    enact(&client, policy, "validationActions: [Warn]").await;
    let manifest = parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}");
    let request = client.request_for(&manifest).unwrap();
    client.api().create(&request, manifest).await.unwrap();
    assert!(request.take_warnings()[0].ends_with("resulted in error: no such key: absent"));
}
