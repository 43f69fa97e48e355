// The child of `quayside dev`. It loads the user's config and runs its jobs, until a change replaces it.
import { once } from 'node:events'
import { serveHttp } from '../../http/serve.ts'
import { managerOf } from '../../manager.ts'
import { type Engine, engineOf } from '../../runtime/engine.ts'
import { logOutput } from '../../runtime/logging.ts'
import { queuesOf } from '../../runtime/queues.ts'
import { toError, UsageError } from '../../support/errors.ts'
import { loadConfig } from '../config-file.ts'
import { aborted, stopSignal } from '../interaction.ts'
import { counted, print, warn } from '../output.ts'
import { restrictTo } from '../target.ts'
import { blameJobsForRejections } from '../unhandled-rejections.ts'
import type { DevFlags } from './command.ts'
import { DEV_CONNECTIONS_VARIABLE } from './environment.ts'
import { deployLocally, runLambdas } from './lambdas.ts'

const POLLED_AT_ONCE = 10

async function run({ config, connection, port, tenant }: DevFlags & { config: string }): Promise<void> {
  logOutput.announcesWorkers = false
  logOutput.forPeople = true
  const manager = await loadConfig(config)
  // Until here there is nothing to finish, so a signal ends the process at once.
  const signal = stopSignal()
  blameJobsForRejections()
  const engine = engineOf(manager)
  const inUse = engine.namesInUse()
  const chosen = connection ?? realDefault(engine)
  if (chosen !== engine.defaultName) restrictTo(engine, { connection: chosen })
  const names = [...new Set([chosen, ...inUse].map((name) => engine.homeOf(name)))]
  const polled = names.filter((name) => !engine.configOf(name).inline && !engine.configOf(name).fedByLambda)
  const hasLambdas = names.some((name) => engine.configOf(name).fedByLambda)

  const running = [...new Set([chosen, ...inUse, ...names])].filter((name) => !engine.configOf(name).inline)
  const variables = {
    ...(hasLambdas && (await deployLocally(engine))),
    QUEUE_CONNECTION: chosen,
    [DEV_CONNECTIONS_VARIABLE]: JSON.stringify(running),
  }
  Object.assign(process.env, variables)
  // The parent writes the file by which other processes find the queue, and answers when it has.
  process.send?.(variables)
  await once(process, 'message')
  if (signal.aborted) return manager.close()
  const server = await serveHttp(manager, { port, tenant, dispatchable: engine.jobs.names() })
  print(`Running ${counted(engine.jobs.names().length, 'job')} on "${chosen}". The dashboard is at ${server.url}`)

  await Promise.all([
    hasLambdas && runLambdas(engine, signal),
    ...polled.map((name) => poll(engine, name, signal)),
    aborted(signal).then(server.close),
  ])
  await manager.close()
}

/** The connection that `dev` runs. If the default is inline, it picks a real one, and prefers SQS. */
function realDefault({ config, defaultName }: Engine): string {
  const real = Object.entries(config.connections).filter(([, { inline }]) => !inline)
  const [name] = real.find(([name]) => name === defaultName) ?? real.find(([, it]) => it.fedByLambda) ?? real[0] ?? []
  if (name === undefined) throw new UsageError('dev needs a queue. Add sqs() to the connections.')
  return name
}

async function poll(engine: Engine, connection: string, signal: AbortSignal): Promise<void> {
  const queue = (await Promise.all((await engine.everyTenantOf(connection)).map(queuesOf))).flat()
  await managerOf(engine).work({ connection, queue, concurrency: POLLED_AT_ONCE, sleep: 0.5, signal })
}

// The local AWS is gone if the parent was killed.
process.once('disconnect', () => process.exit(1))

try {
  await run(JSON.parse(process.argv[2] as string))
  process.exit(0)
} catch (error) {
  warn(toError(error).message, 'red')
  process.exit(1)
}
