//! `convert`'s streams and exit status. The converters are tested with the crate that has them.

use insta::assert_snapshot;

use crate::run::berth;

#[test]
fn what_is_lost_goes_to_standard_error_and_a_mistake_prints_no_resources() {
    let convert = |function: &str| {
        berth(
            "convert -f stack.yml -n fn",
            &[(
                "stack.yml",
                format!("functions:\n  a: {{constraints: [pool=a]}}\n  b: {function}\n").as_bytes(),
            )],
        )
    };
    let whole = convert("{}").output();
    assert_snapshot!(whole);

    let partial = convert("{labels: {com.openfaas.scale.zero: true}}");
    assert_eq!((partial.code, &partial.stdout), (1, &whole));
    assert!(partial.stderr.starts_with("lost: stack.yml:3: "), "{}", partial.stderr);
    assert!(
        convert("{constraints: ['pool=${POOL}']}").errors(2).contains("needs the variable POOL")
    );
}

#[test]
fn files_with_nothing_to_convert_are_refused() {
    let files = [("a.yaml", &b"{apiVersion: v1, kind: Service}"[..])];
    assert!(berth("convert -f a.yaml", &files).errors(2).contains("nothing to convert"));
    assert!(berth("convert -f a.yaml --to kubelet", &files).errors(2).contains("no PlacementPool"));
}
