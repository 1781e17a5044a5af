//! The CEL selectors of DeviceClasses and ResourceClaims.
//!
//! Of Kubernetes' own functions it has those that compare quantities and versions.

use std::{cmp::Ordering, collections::HashMap, sync::Arc, thread};

use berth_core::model::quantity::Amount;
use cel::{
    Context, Env, ExecutionError, RuntimeOptions, Value, extensions, extractors::This,
    objects::Opaque,
};
use k8s_openapi::api::resource::v1::DeviceAttribute;

use crate::snapshot::devices::Device;

/// Parsing and evaluating recurse, by up to one level for each byte. These two go together.
const LONGEST: usize = 2048;
const STACK_BYTES: usize = 256 << 20;

const MOST_ITERATIONS: u64 = 10_000;

/// Whether each device matches a selector. There is no verdict where that cannot be told.
pub(super) fn evaluate(expression: &str, devices: &[Device]) -> Vec<Option<bool>> {
    if expression.len() > LONGEST {
        return Vec::new();
    }
    let verdicts = thread::scope(|scope| {
        let evaluator = thread::Builder::new().stack_size(STACK_BYTES);
        evaluator.spawn_scoped(scope, || run(expression, devices)).ok()?.join().ok()?
    });
    verdicts.unwrap_or_default()
}

fn run(expression: &str, devices: &[Device]) -> Option<Vec<Option<bool>>> {
    let mut env = Env::stdlib();
    env.set_options(RuntimeOptions::default().with_max_iterations(MOST_ITERATIONS));
    env.add_extension(extensions::bindings).ok()?;
    env.add_extension(extensions::strings).ok()?;
    let program = env.compile(expression).ok()?;
    let root = with_functions(Arc::new(env))?;
    let verdict = |device| {
        let mut scope = root.new_inner_scope();
        scope.add_variable_from_value("device", variable(device, expression));
        match program.execute(&scope) {
            Ok(Value::Bool(matches)) => Some(matches),
            _ => None,
        }
    };
    Some(devices.iter().map(verdict).collect())
}

#[derive(Debug, PartialEq, Eq)]
enum Comparable {
    Quantity(Amount),
    Version(semver::Version),
}

impl Opaque for Comparable {
    fn runtime_type_name(&self) -> &'static str {
        "kubernetes.Comparable"
    }
}

fn quantity(text: &str) -> Option<Value> {
    Some(Value::Opaque(Arc::new(Comparable::Quantity(text.parse().ok()?))))
}

fn version(text: &str) -> Option<Value> {
    Some(Value::Opaque(Arc::new(Comparable::Version(text.parse().ok()?))))
}

fn compare(one: &Value, other: &Value) -> Option<Ordering> {
    let (Value::Opaque(one), Value::Opaque(other)) = (one, other) else { return None };
    match (one.downcast_ref()?, other.downcast_ref()?) {
        (Comparable::Quantity(one), Comparable::Quantity(other)) => Some(one.cmp(other)),
        (Comparable::Version(one), Comparable::Version(other)) => Some(one.cmp_precedence(other)),
        _ => None,
    }
}

fn with_functions(env: Arc<Env>) -> Option<Context<'static, 'static>> {
    fn or_fail<T>(value: Option<T>) -> Result<T, ExecutionError> {
        value.ok_or_else(|| ExecutionError::function_error("", "not a quantity or a version"))
    }
    let mut root = Context::with_env(env);
    root.add_function("quantity", |text: Arc<String>| or_fail(quantity(&text))).ok()?;
    root.add_function("semver", |text: Arc<String>| or_fail(version(&text))).ok()?;
    root.add_function("compareTo", |This(one): This<Value>, other: Value| {
        or_fail(compare(&one, &other).map(|it| it as i64))
    })
    .ok()?;
    for (name, wanted) in [("isLessThan", Ordering::Less), ("isGreaterThan", Ordering::Greater)] {
        root.add_function(name, move |This(one): This<Value>, other: Value| {
            or_fail(compare(&one, &other).map(|it| it == wanted))
        })
        .ok()?;
    }
    Some(root)
}

fn attribute(value: &DeviceAttribute) -> Option<Value> {
    let plain = value
        .bool
        .map(Value::Bool)
        .or(value.int.map(Value::Int))
        .or(value.string.clone().map(Value::from));
    plain.or_else(|| version(value.version.as_ref()?))
}

/// The variable `device`.
fn variable(device: &Device, expression: &str) -> Value {
    let by_domain = |values: Vec<(&String, Option<Value>)>| {
        // In Kubernetes, a domain that a device lacks gives an empty map and no error.
        let indexed = expression
            .split('[')
            .skip(1)
            .filter_map(|it| it.trim_start().split(['"', '\'']).nth(1));
        let mut domains: HashMap<_, HashMap<String, Value>> =
            indexed.map(|it| (it.to_owned(), HashMap::new())).collect();
        for (name, value) in values {
            let (domain, name) = name.split_once('/').unwrap_or((&device.driver, name));
            domains
                .entry(domain.to_owned())
                .or_default()
                .extend(value.map(|it| (name.to_owned(), it)));
        }
        Value::from(domains)
    };
    let spec = &device.spec;
    let attributes = spec.attributes.iter().flatten().map(|(name, it)| (name, attribute(it)));
    let capacity = spec.capacity.iter().flatten().map(|(name, it)| (name, quantity(&it.value.0)));
    Value::from(HashMap::from([
        ("driver", Value::from(device.driver.clone())),
        ("attributes", by_domain(attributes.collect())),
        ("capacity", by_domain(capacity.collect())),
        ("allowMultipleAllocations", Value::Bool(spec.allow_multiple_allocations == Some(true))),
    ]))
}
