import { existsSync, writeFileSync } from 'node:fs'
import { dirname, join, relative } from 'node:path'
import type { Command } from 'commander'
import { UsageError } from '../../support/errors.ts'
import { readTextFile } from '../../support/text-file.ts'
import { action, type CommonFlags, define } from '../command.ts'
import { findConfig } from '../config-file.ts'
import { exitAsFailed } from '../failure.ts'
import { print, warn } from '../output.ts'
import { create, kebabCase, pascalCase } from './files.ts'
import { commonJsStyleOf, type Style, styleOf } from './style.ts'
import { fileExtension, importNames, reExport, withExport } from './syntax.ts'
import { jobSource, middlewareSource, workflowSource } from './templates.ts'

type Template = (name: string, style: Style) => string

/** Matches a config that takes its jobs from the index of the jobs folder. */
const LOADS_INDEX = /(import \* as \w+ from |\w+ = require\()['"]\.\/jobs(\/index(\.c?[jt]s)?)?['"]/

export function addMakeCommands(program: Command): void {
  define(program, 'make:job <name>', {
    summary: 'Write a job class, and register it',
    example: 'make:job SendReceipt',
  })
    .option('--workflow', 'write a workflow: a job that can sleep, wait and call other jobs')
    .action(action(makeJob))

  define(program, 'make:job-middleware <name>', {
    summary: 'Write a job middleware',
    example: 'make:job-middleware OnlyInOfficeHours',
  }).action(action(async (flags, [typed]) => void write(flags, typed, 'jobs/middleware', middlewareSource)))
}

function write(flags: CommonFlags, typed = '', folder: string, template: Template) {
  const name = pascalCase(typed.replace(/\.ts$/, ''))
  if (
    !/^\p{L}[\p{L}\d _-]{0,99}(\.ts)?$/u.test(typed) ||
    ['Job', 'JobMiddleware', 'Workflow', 'Index'].includes(name)
  ) {
    throw new UsageError(`"${typed}" is not a valid class name. Use letters and digits, as in SendReceipt.`)
  }
  const config = findConfig(flags.config)
  const source = readTextFile(config)
  const isCommonJs = config.endsWith('.cjs') || (config.endsWith('.js') && /^module\.exports\b/m.test(source))
  const style = isCommonJs ? commonJsStyleOf(dirname(config)) : styleOf(dirname(config))
  const file = kebabCase(name)
  const path = relative('.', join(dirname(config), folder, file + fileExtension(style)))
  if (!create(path, template(name, style))) throw new UsageError(`${path} exists already. Choose another name.`)
  print(`Wrote ${path}`)
  return { config, source, name, file, style }
}

async function makeJob(flags: CommonFlags & { workflow?: boolean }, [typed]: string[]): Promise<void> {
  const template = flags.workflow ? workflowSource : jobSource
  const { config, source, name, file, style } = write(flags, typed, 'jobs', template)
  const index = join(dirname(config), 'jobs', `index${fileExtension(style)}`)
  const inStyle = (text: string) => (source.includes('\r\n') ? text.replaceAll('\n', '\r\n') : text)
  const list = /^(?!\s*(?:\/\/|\*)).*?\bjobs:\s*[{[]/m

  if (LOADS_INDEX.test(source) && existsSync(index)) {
    const line = inStyle(reExport(name, `./${file}`, style))
    writeFileSync(index, withExport(readTextFile(index), line))
    print(`Registered ${name} in ${relative('.', index)}`)
  } else if (list.test(source)) {
    const importLine = inStyle(importNames(name, `./jobs/${file}`, style))
    writeFileSync(
      config,
      source.replace(list, `$& ${name},`).replace(/^(['"]use strict['"];?\r?\n)?/, `$&${importLine}`),
    )
    print(`Registered ${name} in ${relative('.', config)}`)
  } else {
    warn(`${relative('.', config)} has no list of jobs to add it to. Import it there, and write: jobs: { ${name} }`)
    exitAsFailed()
  }
}
