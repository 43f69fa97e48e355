import { cancelJob as cancel } from '../../../admin/cancel.ts'
import { managerOf } from '../../../manager.ts'
import type { Engine } from '../../../runtime/engine.ts'
import { HttpError } from '../../access.ts'
import { notify, send } from '../../tracking.ts'
import type { Actions, Done, Query } from '../api.ts'
import { required } from './common.ts'

export async function cancelJob(engine: Engine, { id }: Query<'id'>): Promise<Done> {
  if ((await cancel(engine, [required(id, 'id')])) === 'cancelled') return {}
  throw new HttpError(404, 'This job cannot be cancelled, because it has already started or ended.')
}

export async function replayJob(engine: Engine, query: Query<'id'>): Promise<Actions['replay']['reply']> {
  const { id, status } = await managerOf(engine).replay(required(query.id, 'id'))
  return { id, isDuplicate: status === 'duplicate' }
}

export const notifyKey = (engine: Engine, { key }: Query<'key'>, data?: unknown) =>
  notify(engine, required(key, 'key'), data)

export const sendMessage = (engine: Engine, query: Actions['send']['query'], data?: unknown): Promise<Done> =>
  send(engine, required(query.id, 'id'), data, query.messageId).then(() => ({}))
