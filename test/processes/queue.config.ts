// The application of the tests of tracked jobs and workflows in real processes.
import { once } from 'node:events'
import { configureQueue, Job } from 'quayside'
import { connect, Say } from '../cli/queue.config.ts'
import { Double, Killed } from './killed-workflow.ts'
import { Undone } from './undone-workflow.ts'

export class Killer extends Job {
  handle() {
    process.kill(process.pid, 'SIGKILL')
  }
}

export class Blocks extends Say {
  handle() {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2500)
    return super.handle()
  }
}

/** It leaves behind a promise that rejects, while it runs or once it has ended. */
export class Careless extends Job {
  async handle() {
    void new Promise((_, reject) => setTimeout(reject, 20, new Error('No such column')))
    if (this.data.waits) await once(this.signal, 'abort')
  }
}

const { connections, ...settings } = JSON.parse(process.env.TEST_CONFIG ?? '{}')
const jobs = { Say, Double, Killed, Undone, Killer, Blocks, Careless }
export default connections && configureQueue({ ...settings, connections: connect(connections), jobs })
