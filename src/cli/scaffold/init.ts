import { existsSync, writeFileSync } from 'node:fs'
import { basename, posix, resolve } from 'node:path'
import type { Command } from 'commander'
import { toError, UsageError } from '../../support/errors.ts'
import { readTextFile } from '../../support/text-file.ts'
import { action, define } from '../command.ts'
import { configIn } from '../config-file.ts'
import { print } from '../output.ts'
import { create, kebabCase, pascalCase } from './files.ts'
import { addPackages } from './install.ts'
import { commonJsStyleOf, DEFAULT_STYLE, isPlainCommonJs, sourceFolder, styleOf } from './style.ts'
import { withExport } from './syntax.ts'
import { appCommand, jsonSource, type Layout, pathIn, projectFiles } from './templates.ts'

interface Project {
  type?: string
  scripts?: Record<string, string>
  dependencies?: Record<string, string>
  devDependencies?: Record<string, string>
  jest?: { testRegex?: unknown }
}

/** The .env files that `dev` reads hold secrets. */
const IGNORED = ['node_modules/', 'cdk.out/', 'quayside.out/', '.env', '.env.local']

const NEXT_STEPS = `
Next:
  npx quayside dev                                        local AWS, with reload and a dashboard
  npx quayside queue:dispatch SayHello '{"name":"world"}' in another terminal
  npm test`

export function addInitCommand(program: Command): void {
  define(program, 'init', { summary: 'Start a project here: a config, a job, a test and a stack', example: 'init' })
    .option('--no-install', 'write the files, and install nothing')
    .action(action(init))
}

async function init({ install }: { install: boolean }): Promise<void> {
  const folder = basename(process.cwd())
  const sources = sourceFolder()
  const isNew = create('package.json', jsonSource({ name: kebabCase(folder) || 'app', private: true, type: 'module' }))
  const project = readManifest()
  const runner = (['vitest', 'jest'] as const).find((name) => project.scripts?.test?.includes(name)) ?? 'node:test'
  // Vitest cannot be loaded with require(), and runs TypeScript without any set-up.
  const writesCommonJs = runner !== 'vitest' && !existsSync('queue.config.ts') && isPlainCommonJs()
  const typeScriptStyle = existsSync('tsconfig.json') ? styleOf(resolve(sources)) : DEFAULT_STYLE
  const layout: Layout = {
    stackName: /^[A-Z][A-Za-z\d]{0,60}$/.exec(pascalCase(folder))?.[0] ?? 'Jobs',
    folder: sources,
    style: writesCommonJs ? commonJsStyleOf('.') : typeScriptStyle,
    runner,
    testName: String(project.jest?.testRegex).includes('spec') ? 'jobs.spec' : 'jobs.test',
  }
  refuseSecondConfig(layout)
  const test = writesCommonJs ? 'node --test test/*.test.js' : `tsx --test ${posix.join(sources, 'test/*.test.ts')}`
  if (addTestScript(project, test, writesCommonJs)) print(`${isNew ? 'Wrote' : 'Added a test script to'} package.json`)
  for (const [path, content] of Object.entries(projectFiles(layout))) print(writeFile(path, content, layout))
  print(updateGitignore())
  addPackages({ ...project.dependencies, ...project.devDependencies }, { install, isTypeScript: !writesCommonJs })
  print(NEXT_STEPS)
  print(`  ${deployCommand(layout)}`)
}

/** The commands would take one of the two configs, and the app might take the other. */
function refuseSecondConfig(layout: Layout): void {
  const [existing, own] = [configIn(['.', 'src', layout.folder]), pathIn(layout, 'queue.config')]
  if (existing === undefined || resolve(existing) === resolve(own)) return
  throw new UsageError(
    `This project's config is ${existing}, and init would write a second one. Add jobs with make:job, or move that file to ${own}.`,
  )
}

/** Returns the line that tells the user what was done. An index that is kept must still export the first job. */
function writeFile(path: string, content: string, layout: Layout): string {
  if (create(path, content)) return `Wrote ${path}`
  if (path !== pathIn(layout, 'jobs/index') || /\bSayHello\b/.test(readTextFile(path))) return `Kept  ${path}`
  writeFileSync(path, withExport(readTextFile(path), content))
  return `Added SayHello to ${path}`
}

/** A cdk.json that was there before starts the user's own app, which has no queue. */
function deployCommand(layout: Layout): string {
  const isOwnApp = readTextFile('cdk.json').includes(pathIn(layout, 'infra/app'))
  return isOwnApp ? 'npx cdk deploy' : `npx cdk deploy --app "${appCommand(layout)}"`
}

/**
 * Adds a test script where there is none, and says whether it did. Only a project with no code of its own yet is made
 * an ES module.
 */
function addTestScript(project: Project, test: string, isCommonJs: boolean): boolean {
  if (project.scripts?.test && !project.scripts.test.includes('no test specified')) return false
  const isBare =
    !isCommonJs && !existsSync('tsconfig.json') && Object.keys(project).every((key) => key === 'dependencies')
  const scripts = { ...project.scripts, test }
  writeFileSync('package.json', jsonSource({ ...(isBare && { private: true, type: 'module' }), ...project, scripts }))
  return true
}

/** Returns the line that tells the user what was done. */
function updateGitignore(): string {
  if (create('.gitignore', `${IGNORED.join('\n')}\n`)) return 'Wrote .gitignore'
  const text = readTextFile('.gitignore')
  const withoutSlashes = (pattern: string) => pattern.trim().replace(/^\/|\/$/g, '')
  const listed = text.split('\n').map(withoutSlashes)
  const missing = IGNORED.filter((pattern) => !listed.includes(withoutSlashes(pattern)))
  if (missing.length === 0) return 'Kept  .gitignore'
  // The whole file is written, since Git cannot read one that was saved as UTF-16.
  writeFileSync('.gitignore', `${text.replace(/[^\n]$/, '$&\n')}${missing.join('\n')}\n`)
  return `Added ${missing.join(', ')} to .gitignore`
}

function readManifest(): Project {
  const text = readTextFile('package.json')
  try {
    return JSON.parse(text)
  } catch (cause) {
    throw new UsageError(`package.json is not JSON (${toError(cause).message}). Fix it, and run init again.`)
  }
}
