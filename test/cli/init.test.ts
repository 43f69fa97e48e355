import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { root, tool } from '../../scripts/lib/run.js'
import { installPackage, runIn, userEnvironment, writeFiles } from '../support/package.ts'
import { scratchDirectory } from '../support/scratch.ts'
import { BIN } from './operator.ts'

const STRICTEST = { noImplicitOverride: true, noPropertyAccessFromIndexSignature: true, noUnusedParameters: true }

test.each([
  [
    'an ES module that tsc compiles',
    { type: 'module' },
    { rootDir: 'src', outDir: 'dist', types: [], ...STRICTEST },
    'src',
  ],
  ['CommonJS', {}, { rootDir: 'src', outDir: 'dist', types: ['node'] }, 'src'],
  ['a bundled app', {}, { module: 'esnext', moduleResolution: 'bundler', noEmit: true, types: ['node'] }, '.'],
])('what init and make:job write fits the tsconfig of %s', { timeout: 300_000 }, (_, manifest, options, folder) => {
  const project = installPackage({ linked: ['aws-cdk-lib', 'constructs', '@types/node'] })
  writeFiles(project, {
    'package.json': JSON.stringify({ name: 'app', ...manifest }),
    'tsconfig.json': `// A comment\n${JSON.stringify({ compilerOptions: { module: 'nodenext', strict: true, skipLibCheck: true, ...options } })}`,
    'src/main.ts': 'export {}',
  })
  const quayside = (...args) => runIn(project, join(project, 'node_modules/.bin/quayside'), args)
  quayside('init', '--no-install')
  quayside('make:job', 'SendReceipt')
  quayside('make:job', 'Onboard', '--workflow')
  quayside('make:job-middleware', 'OfficeHours')

  expect(existsSync(join(project, folder, 'jobs/send-receipt.ts'))).toBe(true)
  expect(runIn(project, tool('tsc'), [])).toBe('')
  const config = options.outDir ? ['--config=dist/queue.config.js'] : []
  expect(quayside('queue:dispatch', 'SendReceipt', '7', '--connection=sync', ...config)).toContain(
    'SendReceipt ran with 7',
  )
})

test('a plain CommonJS service gets JavaScript that it can require', { timeout: 300_000 }, () => {
  const project = installPackage({ linked: ['aws-cdk-lib', 'constructs'] })
  writeFiles(project, {
    'package.json': JSON.stringify({ name: 'app' }),
    '.gitignore': 'node_modules',
    'src/main.js': `require('../queue.config').dispatch(new (require('../jobs').SendReceipt)(7))`,
  })
  const quayside = (...args) => runIn(project, join(project, 'node_modules/.bin/quayside'), args)
  expect(quayside('init', '--no-install')).not.toMatch(/\.ts\b|tsconfig|typescript/)
  quayside('make:job', 'SendReceipt')
  quayside('make:job', 'Onboard', '--workflow')
  expect(quayside('make:job-middleware', 'OfficeHours')).toContain('office-hours.js')

  const node = (...args) => runIn(project, process.execPath, args)
  // With no variable set, as in a container that was not given the queue, nothing runs inside dispatch.
  expect(() => node('src/main.js')).toThrow(/sqs\(\) was given no resources/)
  const inline = { env: userEnvironment({ QUEUE_CONNECTION: 'sync' }) }
  expect(runIn(project, process.execPath, ['src/main.js'], inline)).toContain('SendReceipt ran with 7')
  expect(node('test/jobs.test.js')).toContain('pass 2')
  expect(() => quayside('queue:dispatch', 'Onboard', '--connection=sync')).toThrow(/quayside dev/)
  expect(readFileSync(join(project, '.gitignore'), 'utf8')).toBe(
    'node_modules\ncdk.out/\nquayside.out/\n.env\n.env.local\n',
  )
  node('infra/app.js')
})

describe('in a project that has files of its own', () => {
  function inProject(files, folder = '.') {
    const project = scratchDirectory()
    writeFiles(project, files)
    mkdirSync(join(project, 'node_modules'))
    symlinkSync(root, join(project, 'node_modules/quayside'))
    const quayside = (...args) => runIn(join(project, folder), process.execPath, [BIN, ...args], { env: process.env })
    return { project, quayside }
  }

  test('init writes no second config', () => {
    const { project, quayside } = inProject({ 'package.json': '{}', 'src/queue.config.mjs': '' })
    expect(() => quayside('init', '--no-install')).toThrow(/config is src\/queue.config.mjs/)
    expect(readdirSync(project).sort()).toEqual(['node_modules', 'package.json', 'src'])
  })

  test("init's next steps work beside a workspace, a CDK app, an index of jobs and any rootDir", () => {
    const files = {
      'pnpm-workspace.yaml': '',
      'pnpm-lock.yaml': '',
      'api/package.json': '{ "type": "module" }',
      'api/tsconfig.json': '{ "compilerOptions": { "rootDir": "lib", "allowImportingTsExtensions": true } }',
      'api/cdk.json': '{ "app": "node bin/site.js" }',
      'api/lib/jobs/index.ts': '// Our jobs.',
    }
    const { quayside } = inProject(files, 'api')
    const printed = quayside('init', '--no-install')
    expect(printed).toContain('Still to run: pnpm add')
    expect(printed).toContain('npx cdk deploy --app "npx tsx lib/infra/app.ts"')
    expect(quayside('queue:dispatch', 'SayHello', '{"name":"you"}', '--connection=sync')).toContain('Hello, you!')
  })

  test('make:job registers a job with a .cjs config, in an index that replaces its exports', () => {
    const { quayside } = inProject({
      'package.json': '{ "type": "module" }',
      'jobs/index.cjs': 'module.exports = {}',
      'queue.config.cjs': `const { configureQueue, sync } = require('quayside')
const jobs = require('./jobs/index.cjs')
module.exports = configureQueue({ connections: { sync: sync() }, jobs })`,
    })
    quayside('make:job', 'SendReceipt')
    expect(quayside('queue:dispatch', 'SendReceipt', '7')).toContain('SendReceipt ran with 7')
  })
})
