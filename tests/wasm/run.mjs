// Runs the module of this folder, which needs no import and no flag.
//
//     node tests/wasm/run.mjs MODULE

import { readFileSync } from "node:fs";

const { instance } = await WebAssembly.instantiate(readFileSync(process.argv[2]));
const { memory, bytes, train, score } = instance.exports;

function shared(length) {
  // The call may grow the memory, which replaces its buffer.
  const address = bytes(length);
  return new Uint8Array(memory.buffer, address, length);
}

function check(messageLength) {
  if (messageLength > 0) throw new Error(new TextDecoder().decode(shared(messageLength)));
}

check(train());
const names = ["svc_rbf", "svc_sparse_polynomial", "svc_nu_sigmoid", "linear_svc_stream", "logistic_softmax"];
for (const name of [...names, "pipeline", "calibrated", "one_vs_one", "lda", "qda", "gaussian_nb", "knn"]) {
  const file = readFileSync(new URL(`../fixtures/v1/${name}.model`, import.meta.url));
  shared(file.length).set(file);
  check(score());
}
console.log("the module trains, loads and predicts");
