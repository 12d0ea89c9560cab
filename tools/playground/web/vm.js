// The page's end of a worker.

export class Vm {
  #worker = this.#start();
  /** @type {((answer: any) => void)[]} */
  #waiting = [];

  #start() {
    const worker = new Worker("worker.js");
    worker.onmessage = ({ data }) => {
      this.#waiting.shift()?.(data);
      if (data.isBroken) {
        this.restart();
      }
    };
    return worker;
  }

  get isBusy() {
    return this.#waiting.length > 0;
  }

  /** Ends whatever it is doing. What has been asked gets `undefined`. */
  restart() {
    this.#worker.terminate();
    this.#worker = this.#start();
    for (const resolve of this.#waiting.splice(0)) {
      resolve(undefined);
    }
  }

  /**
   * @template Answer
   * @param {{ do: string, text?: string }} request
   * @returns {Promise<Answer | { error: string } | undefined>}
   */
  ask(request) {
    this.#worker.postMessage({ ...request, text: request.text?.toWellFormed() });
    return new Promise((resolve) => this.#waiting.push(resolve));
  }
}
