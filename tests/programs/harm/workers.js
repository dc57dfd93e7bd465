// Uses a child, a signal and a WebAssembly trap, which node takes as SIGSEGV. Aborts if given an argument.
const code = "0061736d01000000010401600000030201000503010001070501016600000a0c010a0041808004280200" + "1a0b";
try {
  new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(code, "hex"))).exports.f();
} catch (error) {
  console.log(error.message);
}
console.log(require("child_process").spawnSync("sh", ["-c", "exit 3"]).status);
if (process.argv[2]) process.kill(process.pid, "SIGABRT");
process.exitCode = 4;
