// Runs the VM away from the page, so that a long frame does not freeze the editor.

/** @typedef {{ memory: WebAssembly.Memory, buffer(length: number): number, answer(): number }} Exports */

const loading = fetch("playground.wasm")
  .then((response) => response.arrayBuffer())
  .then((bytes) => WebAssembly.instantiate(bytes));

self.onmessage = async ({ data }) => {
  try {
    const vm = /** @type {Exports} */ (/** @type {unknown} */ ((await loading).instance.exports));
    // Either call may grow the memory, and so the views are made afterwards.
    /** @type {(length: number) => Uint8Array} */
    const view = (length) => {
      const address = vm.buffer(length) >>> 0;
      return new Uint8Array(vm.memory.buffer, address, length);
    };
    const request = new TextEncoder().encode(JSON.stringify(data));
    view(request.length).set(request);
    self.postMessage(JSON.parse(new TextDecoder().decode(view(vm.answer()))));
  } catch (error) {
    self.postMessage({ error: `The VM has stopped: ${error}`, isBroken: true });
  }
};
