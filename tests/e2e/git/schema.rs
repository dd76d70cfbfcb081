//! `machinewright schema`.

use testbed::{Output, command};

async fn schema(arguments: &[&str]) -> Output {
    let mut schema = command(crate::binary());
    schema.arg("schema").args(arguments);
    Output::of(schema, "").await
}

#[tokio::test]
async fn a_file_for_each_kind_is_where_kubeconform_looks() {
    let dir = testbed::scratch_dir();
    schema(&["--output-dir", dir.path().to_str().unwrap()])
        .await
        .success();
    for (kind, file) in [
        ("machineset", "machine.openshift.io/machineset_v1beta1.json"),
        ("NodePool", "machinewright.io/nodepool_v1alpha1.json"),
    ] {
        let written = std::fs::read_to_string(dir.path().join(file)).unwrap();
        assert_eq!(written, schema(&[kind]).await.success());
        assert!(written.contains("floatingIPNetwork") && written.contains("serviceOffering"));
    }
    let unknown = schema(&["Pod"]).await;
    assert_eq!(unknown.code, Some(2));
    assert!(unknown.stderr.contains("one of Machine, "), "{unknown:?}");
}

mod cluster {
    use testbed::{Json, Value, documents, json, merge, scratch_dir};

    use super::*;

    /// What a real validator says. It checks the schema too.
    async fn validate(schema: &str, objects: &[Value]) -> Output {
        let dir = scratch_dir();
        let mut validator = command("/usr/bin/python3");
        validator
            .args(["-m", "jsonschema", "schema.json"])
            .current_dir(dir.path());
        std::fs::write(dir.path().join("schema.json"), schema).unwrap();
        for (index, object) in objects.iter().enumerate() {
            std::fs::write(dir.path().join(index.to_string()), object.to_string()).unwrap();
            validator.args(["-i", &index.to_string()]);
        }
        Output::of(validator, "").await
    }

    #[tokio::test]
    #[ignore = "needs python3-jsonschema: make test-cluster"]
    async fn the_examples_are_valid_and_mistakes_are_not() {
        let all = schema(&[]).await.success();
        validate(&all, &documents("manifests")).await.success();

        let provider = |value: Value| json!({"spec": {"providerSpec": {"value": value}}});
        let template = |value: Value| json!({"spec": {"template": provider(value)}});
        #[rustfmt::skip]
        let mistakes = [
            ("machine", provider(json!({"flavour": "a"})), "'flavour' was unexpected"),
            ("machine", provider(json!({"kind": null, "zone": "a"})), "'zone' was unexpected"),
            ("machine", provider(json!({"kind": "Aws"})), "'Aws' is not one of"),
            ("machine-set", template(json!({"rootVolume": {"diskSize": "big"}})), "'big' is not of type"),
            ("machine-set", json!({"spec": {"replica": 2}}), "'replica' was unexpected"),
            ("cloudstack-machine", provider(json!({"flavor": "a"})), "'flavor' was unexpected"),
            ("node-pool", template(json!({"networks": [{"filters": {}}]})), "'filters' was unexpected"),
        ];
        for (file, patch, complaint) in mistakes {
            let mut objects = documents(format!("manifests/{file}.yaml")).into_iter();
            let mut object = objects.find(|it| it["spec"].is_object()).unwrap();
            let own = schema(&[object.text("/kind")]).await.success();
            merge(&mut object, patch);
            for schema in [&all, &own] {
                let output = validate(schema, std::slice::from_ref(&object)).await;
                assert!(output.stderr.contains(complaint), "{output:?}");
            }
        }
    }
}
