import { spawnSync } from 'node:child_process'
import { existsSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { foldersFrom } from '../../bundling/packages.ts'
import { readTextFile } from '../../support/text-file.ts'
import { print } from '../output.ts'

const TOOLS = ['aws-cdk-lib', 'constructs', 'aws-cdk', 'fauxqs', 'dynalite']
const TYPESCRIPT_TOOLS = ['tsx', 'typescript', '@types/node']
const INSTALLERS = { 'pnpm-lock.yaml': 'pnpm', 'yarn.lock': 'yarn', 'bun.lock': 'bun', 'package-lock.json': 'npm' }

/** Installs the packages that a new project needs and does not list. Without `install`, it only prints the commands. */
export function addPackages(
  listed: Record<string, string>,
  { install, isTypeScript }: { install: boolean; isTypeScript: boolean },
): void {
  const missing = [...TOOLS, ...(isTypeScript ? TYPESCRIPT_TOOLS : [])].filter((name) => !(name in listed))
  const installer = findInstaller()
  const ownFolder = dirname(fileURLToPath(import.meta.resolve('quayside/package.json')))
  const steps = [
    ...('quayside' in listed ? [] : [['add', ...(installer === 'npm' ? ['--install-links'] : []), ownFolder]]),
    ...(missing.length > 0 ? [['add', '-D', ...missing]] : []),
  ]
  for (const args of steps) {
    const line = [installer, ...args].join(' ')
    print(`\n${install ? 'Running' : 'Still to run'}: ${line}`)
    // On Windows a package manager is a script, which only a shell can start.
    if (install && spawnSync(installer, args, { stdio: 'inherit', shell: process.platform === 'win32' }).status !== 0) {
      throw new Error(`The files are written, but installing failed. Run it again: ${line}`)
    }
  }
}

/** A workspace has one lock file, at its root. Any other lock file above the project is not the project's. */
function findInstaller(): string {
  for (const folder of [process.cwd(), ...foldersFrom(dirname(process.cwd())).filter(isWorkspaceRoot)]) {
    const found = Object.entries(INSTALLERS).find(([lock]) => existsSync(join(folder, lock)))
    if (found) return found[1]
  }
  return 'npm'
}

function isWorkspaceRoot(folder: string): boolean {
  const manifest = join(folder, 'package.json')
  if (existsSync(join(folder, 'pnpm-workspace.yaml'))) return true
  return existsSync(manifest) && readTextFile(manifest).includes('"workspaces"')
}
