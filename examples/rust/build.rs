//! Generates the wire types. protox compiles the schema, so protoc need not be installed.

const SCHEMA_ROOT: &str = "../../proto";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={SCHEMA_ROOT}");
    let schema = protox::compile(["rngbench_policy/v1/policy.proto"], [SCHEMA_ROOT])?;
    tonic_prost_build::configure().build_client(false).compile_fds(schema)?;
    Ok(())
}
