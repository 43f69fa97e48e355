import { posix } from 'node:path'
import type { Style } from './style.ts'
import {
  exportDefault,
  exported,
  fileExtension,
  importAll,
  importForEffect,
  importNames,
  override,
  reExport,
  typed,
  variable,
} from './syntax.ts'

export type TestRunner = 'node:test' | 'vitest' | 'jest'

export function jobSource(name: string, style: Style): string {
  const job = `class ${name} extends Job {
  static ${override(style)}tries = 3

  async handle() {
    console.log('${name} ran with', this.data)
  }
}`
  return `${importNames('Job', 'quayside', style)}\n${exported(name, job, style)}`
}

export function workflowSource(name: string, style: Style): string {
  const workflow = `class ${name} extends Workflow {
  // This runs again from the top after each wait, so put whatever must happen only once in a step.
  async handle() {
    await this.step('start', () => console.log('${name} started with', this.data))
    await this.sleep('pause', 2)
    await this.step('finish', () => console.log('${name} finished'))
  }
}`
  return `${importNames('Workflow', 'quayside', style)}\n${exported(name, workflow, style)}`
}

export function middlewareSource(name: string, style: Style): string {
  const middleware = `class ${name}${typed(' implements JobMiddleware', style)} {
  async handle(_job${typed(': Job', style)}, next${typed(': () => Promise<void>', style)}) {
    // To hold the job back without spending an attempt: return _job.defer(30)
    await next()
  }
}`
  return typed(`import type { Job, JobMiddleware } from 'quayside'\n\n`, style) + exported(name, middleware, style)
}

function configSource(style: Style): string {
  const imports = [
    style.lacksNodeTypes ? '/// <reference types="node" />\n' : '',
    importNames('configureQueue, sync', 'quayside', style),
    importNames('sqs', 'quayside/sqs', style),
    importAll('jobs', './jobs/index', style),
  ]
  return `${imports.join('')}
${exportDefault(style)} configureQueue({
  // To run each job inside its dispatch, with no queue, set QUEUE_CONNECTION=sync.
  default: ${variable('QUEUE_CONNECTION', style)} ?? 'sqs',
  connections: { sqs: sqs(), sync: sync() },
  jobs,
})
`
}

function firstJobSource(style: Style): string {
  const job = `class SayHello extends Job${typed('<{ name: string }>', style)} {
  static ${override(style)}tries = 3
  static ${override(style)}backoff = [1, 10]

  async handle() {
    console.log(\`Hello, \${this.data.name}!\`)
  }
}`
  return `${importNames('Job', 'quayside', style)}\n${exported('SayHello', job, style)}`
}

function testSource(style: Style, runner: TestRunner): string {
  const imports = [
    importNames('equal', 'node:assert/strict', style),
    // Jest's test() is a global.
    runner === 'jest' ? '' : importNames('test', runner, style),
    importNames('dispatch, queue', 'quayside', style),
    importNames('runJob', 'quayside/testing', style),
    importNames('SayHello', '../jobs/index', style),
    importForEffect('../queue.config', style),
  ]
  return `${imports.join('')}
test('the job completes', async () => {
  const outcome = await runJob(new SayHello({ name: 'world' }))
  equal(outcome.kind, 'completed')
})

test('it can be dispatched with a delay', async () => {
  const fake = queue().fake()
  await dispatch(new SayHello({ name: 'world' }), { delay: 60 })
  fake.assertPushedWithDelay(SayHello, 60)
  fake.restore()
})
`
}

function stackSource(stackName: string, config: string, style: Style): string {
  const imports = [importNames('App, Stack', 'aws-cdk-lib', style), importNames('JobQueue', 'quayside/cdk', style)]
  return `${imports.join('')}
const stack = new Stack(new App(), '${stackName}')

// Let a function dispatch with: jobs.grantDispatch(fn)
// Give that function memorySize: 512, timeout: Duration.seconds(15) and bundling: { bundleAwsSDK: true }.
${exported('jobs', `const jobs = new JobQueue(stack, 'Jobs', { config: '${config}' })`, style)}`
}

const TSCONFIG = {
  compilerOptions: {
    target: 'es2023',
    module: 'nodenext',
    types: ['node'],
    strict: true,
    noEmit: true,
    allowImportingTsExtensions: true,
    skipLibCheck: true,
  },
  exclude: ['node_modules', 'cdk.out'],
}

/** Without this flag, a NodejsFunction runs Node 16. */
const CDK_CONTEXT = { '@aws-cdk/aws-lambda-nodejs:useLatestRuntimeVersion': true }

export const jsonSource = (value: unknown): string => `${JSON.stringify(value, null, 2)}\n`

export interface Layout {
  readonly stackName: string
  /** Where the source files go. */
  readonly folder: string
  readonly style: Style
  readonly runner: TestRunner
  /** The name of the test's file, without its extension. */
  readonly testName: string
}

export const pathIn = ({ folder, style }: Layout, name: string): string =>
  posix.join(folder, name + fileExtension(style))

/** What runs the stack's file. */
export const appCommand = (layout: Layout): string =>
  `${layout.style.isCommonJs ? 'node' : 'npx tsx'} ${pathIn(layout, 'infra/app')}`

export function projectFiles(layout: Layout): Record<string, string> {
  const { stackName, style, runner, testName } = layout
  const at = (name: string) => pathIn(layout, name)
  return {
    [at('queue.config')]: configSource(style),
    [at('jobs/index')]: reExport('SayHello', './say-hello', style),
    [at('jobs/say-hello')]: firstJobSource(style),
    [at(`test/${testName}`)]: testSource(style, runner),
    [at('infra/app')]: stackSource(stackName, at('queue.config'), style),
    'cdk.json': jsonSource({ app: appCommand(layout), context: CDK_CONTEXT }),
    ...(!style.isCommonJs && { 'tsconfig.json': jsonSource(TSCONFIG) }),
  }
}
