use super::*;

async fn render(manifest: impl AsRef<[u8]>, user_data: &str, flags: &[&str]) -> Output {
    let arguments = [&["render", "-f", "m.yaml", "--user-data", "-"], flags].concat();
    Desk::new()
        .write("m.yaml", manifest)
        .run(&arguments, user_data)
        .await
}

#[tokio::test]
async fn a_template_sees_the_first_machine_and_a_placeholder_token() {
    let template = "{{ .Machine.Namespace }}/{{ .Machine.Name }} {{ .MachineSpec.RootVolume.Size }} {{ .Token }}";
    let unnamed = POOL.replace("          userDataSecret: {name: boot}\n", "");
    for manifest in saved_forms(POOL).into_iter().chain([unnamed.into()]) {
        assert_eq!(
            render(manifest, template, &[]).await.success(),
            "default/pool-xxxxx 10 xxxxxx.xxxxxxxxxxxxxxxx"
        );
    }
    assert_eq!(
        render(POOL, template, &["--disable-templating"])
            .await
            .success(),
        template
    );
}

#[tokio::test]
async fn ct_runs_after_the_template() {
    let config = "passwd: {users: [{name: '{{ .MachineSpec.Image }}'}]}";
    let ignition: Value = serde_json::from_str(
        &render(POOL, config, &["--postprocessor", "ct"])
            .await
            .success(),
    )
    .unwrap();
    assert_eq!(
        [
            ignition.text("/ignition/version"),
            ignition.text("/passwd/users/0/name")
        ],
        ["2.2.0", "rhcos"]
    );
}

#[tokio::test]
async fn a_failure_prints_its_cause_and_no_data() {
    let large = "#".repeat(60_000);
    for (manifest, user_data, flags, code, cause) in [
        (POOL, &*large, &[][..], 1, "65535"),
        (POOL, "{{ .PodCIDR }}", &[], 1, "line 1: unknown field"),
        ("kind: Secret", "", &[], 1, "m.yaml: holds no Machine"),
        (
            &POOL.replace("10}", "ten}"),
            "",
            &[],
            1,
            "rootVolume.diskSize",
        ),
        (
            POOL,
            "",
            &["--postprocessor", "butane"],
            2,
            "possible values: ct",
        ),
    ] {
        let output = render(manifest, user_data, flags).await;
        assert!(
            output.code == Some(code) && output.stdout.is_empty() && output.stderr.contains(cause),
            "{output:?}"
        );
    }
}

#[tokio::test]
async fn an_error_is_printed_once_with_its_remedy() {
    let wrong = render(POOL, "passwd: 1", &["--postprocessor", "ct"]).await;
    let (_, cause) = wrong
        .stderr
        .trim()
        .split_once("postprocessor ct: ")
        .unwrap();
    let (first, second) = cause.split_at(cause.len() / 2);
    assert!(
        !second.contains(first.trim_end_matches([':', ' '])),
        "{cause}"
    );
    for braces in [
        "{{ .State.Running }}",
        "{{ json . }}",
        "{{ if .Machine }}",
        "{{ a|b }}",
    ] {
        let said = render(POOL, braces, &[]).await.stderr;
        let hints = ["disableTemplating", "--disable-templating"];
        assert_eq!(hints.map(|it| said.matches(it).count()), [1, 1], "{said}");
    }
}
