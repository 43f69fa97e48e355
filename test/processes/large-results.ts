// Run with a heap that is smaller than the results that the workflow reads.
import { configureQueue, Job, Workflow } from 'quayside'
import { database } from 'quayside/database'

const [file, count] = process.argv.slice(2)

class Render extends Job {
  handle() {
    return `${this.data}`.padEnd(1_000_000, '.')
  }
}

class Collect extends Workflow {
  async handle() {
    const children = Array.from({ length: this.data }, (_, n) => new Render(n))
    let [seen, length] = [0, 0]
    for await (const { value } of await this.callMany('render', children)) {
      if (Number.parseInt(value, 10) === seen) seen++
      length += value.length
    }
    return { seen, length }
  }
}

const connections = { main: database({ url: `sqlite:${file}`, synchronous: 'normal' }) }
const manager = configureQueue({ connections, jobs: { Render, Collect }, logger: false })
const { id } = await manager.dispatch(new Collect(Number(count)))
await manager.work({ stopWhenEmpty: true })
console.log(JSON.stringify(await manager.result(id)))
await manager.close()
