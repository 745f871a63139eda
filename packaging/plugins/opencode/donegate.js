// Written by `donegate hook install opencode`, which replaces any edit.
// opencode has no stop hook, so this asks donegate when a session goes idle, and prompts it again.
import { spawn } from "node:child_process";

const PROGRAM = "donegate";

/**
 * @typedef {{ decision?: string, reason?: string, systemMessage?: string }} Answer
 * @typedef {{ sessionID: string, agent?: string, model?: object }} Message
 * @typedef {{ type: string, properties: { sessionID?: string } }} BusEvent
 * @typedef {{ path: { id: string }, body?: object }} SessionCall
 * @typedef {object} Client
 * @property {{ showToast(call: { body: object }): Promise<unknown> }} tui
 * @property {object} session
 * @property {(call: SessionCall) => Promise<{ data?: { parentID?: string } }>} session.get
 * @property {(call: SessionCall) => Promise<{ error?: unknown }>} session.promptAsync
 */

/**
 * @param {object} event
 * @returns {Promise<Answer>}
 */
function ask(event) {
  return new Promise((resolve) => {
    /** @param {unknown} cause */
    const fail = (cause) => resolve({ systemMessage: `donegate could not run: ${cause}` });
    const child = spawn(PROGRAM, ["hook", "opencode"], { stdio: ["pipe", "pipe", "ignore"] });
    let output = "";
    child.stdout.setEncoding("utf8").on("data", (text) => (output += text));
    child.on("error", fail).on("close", (status) => {
      try {
        resolve(JSON.parse(output));
      } catch {
        fail(`it exited with ${status} and no answer`);
      }
    });
    child.stdin.on("error", () => {}).end(JSON.stringify(event));
  });
}

/** @param {{ client: Client, directory: string }} context */
export const Donegate = async ({ client, directory }) => {
  /** @type {Map<string, Message>} The message that each session is working on. */
  const working = new Map();

  /** @param {string} message */
  const show = (message) =>
    client.tui.showToast({ body: { message, variant: "info", duration: 20000 } });

  /** @type {(name: string, id: string) => Promise<Answer>} */
  const send = async (name, id) => {
    const answer = await ask({ hook_event_name: name, session_id: id, cwd: directory });
    if (answer.systemMessage) await show(answer.systemMessage);
    return answer;
  };

  return {
    /** @param {Message} message */
    "chat.message": async (message) => {
      const id = message.sessionID;
      // A sub-agent's work is judged when its parent stops.
      if ((await client.session.get({ path: { id } })).data?.parentID) return;
      working.set(id, message);
      await send("SessionStart", id);
    },

    /** @param {{ event: BusEvent }} input */
    event: async ({ event }) => {
      const id = event.properties.sessionID ?? "";
      // An interrupted or failed turn is no claim to be done.
      if (event.type === "session.error") working.delete(id);
      const message = working.get(id);
      if (event.type !== "session.idle" || !message) return;
      working.delete(id);
      const { decision, reason } = await send("Stop", id);
      // If the user has written meanwhile, the end of that turn is judged instead.
      if (decision !== "block" || working.has(id)) return;
      const { agent, model } = message;
      const body = { agent, model, parts: [{ type: "text", text: reason }] };
      const { error } = await client.session.promptAsync({ path: { id }, body });
      if (error) await show(`donegate could not send the agent back.\n${reason}`);
    },
  };
};
