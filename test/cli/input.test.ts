import { readdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { createProgram } from '../../src/cli/program.ts'
import { freePort } from '../support/backends/redis.ts'
import { sqliteBackend } from '../support/backends/sqlite.ts'
import { writeFiles } from '../support/package.ts'
import { Process } from '../support/process.ts'
import { scratchDirectory } from '../support/scratch.ts'
import { BIN, useBackend } from './operator.ts'

const { open } = useBackend(sqliteBackend)
const LINES = '{"text":"Zoë"}\n{"text":"b"}'

function save(content, name = 'jobs.jsonl') {
  const file = join(scratchDirectory(), name)
  writeFileSync(file, content)
  return file
}

test.for([
  ['a BOM, CRLF, blank lines and spaces', `\ufeff\r\n ${LINES.replace('\n', ' \r\n\r\n')}\r\n\r\n`],
  ['UTF-16, as PowerShell does', Buffer.from(`\ufeff${LINES}`, 'utf16le')],
  ['an array on one line', `[${LINES.replace('\n', ',')}]\n`, 'jobs.json'],
  [
    'an indented array',
    JSON.stringify(
      LINES.split('\n').map((line) => JSON.parse(line)),
      null,
      2,
    ),
  ],
])('queue:dispatch --file takes a file saved with %s', async ([, content, name]) => {
  const operator = await open()
  expect(await operator.report(`queue:dispatch Checked --file ${save(content, name)}`)).toMatchObject({ queued: 2 })
  expect((await operator.run('queue:work --stop-when-empty')).lines('said')).toEqual(['Zoë', 'b'])
})

test('queue:dispatch --file sends jobs of different classes in the order of the file', async () => {
  const operator = await open()
  const lines = ['Checked', 'Say', 'Checked', 'Say'].map((job, n) => JSON.stringify({ job, data: { text: `${n}` } }))
  await operator.report(`queue:dispatch --file ${save(lines.join('\n'))}`)
  expect((await operator.run('queue:work --stop-when-empty')).lines('said')).toEqual(['0', '1', '2', '3'])
})

test('queue:dispatch --file keeps every digit of a 64-bit id', async () => {
  const operator = await open()
  await operator.report(`queue:dispatch Say --file ${save('{"text":1234567890123456789}')}`)
  expect((await operator.run('queue:work --stop-when-empty')).lines('said')).toEqual(['1234567890123456789'])
})

test('queue:dispatch takes one job, or whole jobs on stdin', async () => {
  const operator = await open()
  expect(await operator.report('queue:dispatch say {"text":"a"} --delay=60')).toMatchObject({ status: 'queued' })
  await operator.report('queue:dispatch --file -', { input: '{"job":"Say","data":{"text":"b"}}' })
  expect(await operator.queue.size()).toEqual({ ready: 1, delayed: 1, reserved: 0 })
})

test.for([
  [`${LINES}\n\n{"text":`, /line 4: This is not JSON/],
  [`${LINES}\n{"text":7}`, /line 3: .*text/],
  [Buffer.from(LINES, 'latin1'), /line 1: .*UTF-8/],
  ['[{"text":"a"}]', /could be one job or many/],
  ['[\n{"text":"a"},\n{"text":7}\n]', /element 2: .*text/],
])('queue:dispatch --file names a bad line before it sends any: %$', async ([content, message]) => {
  const operator = await open()
  const result = await operator.run(`queue:dispatch Checked --file ${save(content)}`)
  expect(result).toMatchObject({ code: 2, stderr: expect.stringMatching(message) })
  expect(await operator.queue.size()).toMatchObject({ ready: 0 })
})

test.for([
  ['queue:wrok', /Did you mean queue:work/],
  ['queue:work --concurrency=many', /whole number/],
  ['queue:work --concurrency=mail=5,video', /mail=5,video=1/],
  ['queue:work --concurrency=mail=5,mail=1', /each queue once/],
  ['queue:size --connection=mian', /"main"/],
  ['queue:dispatch Sya', /"Say"/],
  ['queue:failed --since=yesterdy', /such as 30m/],
  ['queue:size --config=absent.ts', /no file at absent.ts/],
  ['serve --host=0.0.0.0', /token/],
])('%s is a mistake, told with its remedy and no stack', async ([command, message]) => {
  const { code, stderr } = await (await open()).run(command)
  expect([code, stderr]).toEqual([2, expect.stringMatching(message)])
  expect(stderr).not.toMatch(/\n +at /)
})

test('a mistyped tenant gets no database of its own', async () => {
  const folder = scratchDirectory()
  writeFiles(folder, {
    'queue.config.ts': `import { configureQueue } from 'quayside'
      import { database } from 'quayside/database'
      const main = database({ url: (tenant) => 'sqlite:' + tenant + '.sqlite' })
      export default configureQueue({ connections: { main }, tenants: () => ['acme'] })`,
  })
  const result = await (await open()).run('queue:status --tenant=acmee', { cwd: folder })
  expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining('Did you mean "acme"') })
  expect(readdirSync(folder)).toEqual(['queue.config.ts'])
})

test('each command has the common flags, and help with an example', async () => {
  for (const command of createProgram().commands) {
    let help = ''
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp()
    // `build` reaches no backend, so it has nothing to choose.
    const flags = command.name() === 'build' ? '--config' : '--config.*--connection.*--stack.*--tenant'
    expect(help).toMatch(new RegExp(`${flags}.*Example:\\s+quayside ${command.name()}`, 's'))
  }
  const help = await new Process(process.execPath, [BIN, 'queue:retry', '--help']).ended
  expect(help).toMatchObject({ code: 0, stdout: expect.stringContaining('--dry-run') })
})

test('an old Node is told in one line what it needs', async () => {
  const pretend = `data:text/javascript,Object.defineProperty(process.versions,'node',{value:'20.19.0'})`
  const { code, stderr } = await new Process(process.execPath, ['--import', pretend, BIN, 'queue:work']).ended
  expect(code).not.toBe(0)
  expect(stderr).toMatch(/^.*Node 22\.13.*\n$/)
})

test('serve answers on loopback, and stops at SIGTERM', async () => {
  const operator = await open()
  const server = operator.start('serve --port=0 --dispatchable=Say')
  const [url] = await server.prints(/http:\/\/127\.0\.0\.1:\d+/)
  const headers = { 'content-type': 'application/json' }
  await fetch(`${url}/jobs`, { method: 'POST', headers, body: '[{"job":"Say","data":{"text":"a"}}]' })
  expect(await operator.queue.size()).toMatchObject({ ready: 1 })
  expect(await server.kill()).toMatchObject({ code: 0 })
})

test('a backend that is down is named as the cause', async () => {
  const url = `postgres://postgres@127.0.0.1:${await freePort()}/postgres`
  const operator = await open({}, { connections: { main: { driver: 'database', options: { url } } } })
  const { code, stderr } = await operator.run('queue:size')
  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringMatching(/ECONNREFUSED.*Check that the backend/) })
})
