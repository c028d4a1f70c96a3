// Drives `elelem acp` with the official TypeScript SDK, and prints what it saw as JSON.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";

const [program, cwd] = process.argv.slice(2);
const { agent, client } = acp.methods;
const seen = { updates: [], questions: [], stops: [], replayed: [], exits: [] };

async function withAgent(onUpdate, work) {
  const child = spawn(program, ["acp"], { stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(child, "exit");
  await acp
    .client({ name: "test" })
    .onNotification(client.session.update, ({ params }) => onUpdate(params.update))
    .onRequest(client.session.requestPermission, ({ params }) => {
      seen.questions.push(params.toolCall);
      const { optionId } = params.options.find((option) => option.kind === "allow_once");
      return { outcome: { outcome: "selected", optionId } };
    })
    .connectWith(
      acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)),
      async (peer) => {
        await peer.request(agent.initialize, { protocolVersion: acp.PROTOCOL_VERSION });
        await work(peer);
        child.stdin.end();
        seen.exits.push((await exited)[0]);
        return;
      },
    )
    .catch(async (error) => {
      if (!child.stdin.writableEnded) throw error;
      await exited;
    });
}

let sessionId, cancel;
const watch = (update) => {
  seen.updates.push(update);
  if (update.content?.[0]?.content?.text?.startsWith("```\nbegun")) cancel();
};
await withAgent(watch, async (peer) => {
  ({ sessionId } = await peer.request(agent.session.new, { cwd, mcpServers: [] }));
  cancel = () => peer.notify(agent.session.cancel, { sessionId });
  for (const [modeId, text] of [["ask", "write"], ["plan", "again"], ["unattended", "wait"]]) {
    await peer.request(agent.session.setMode, { sessionId, modeId });
    const prompt = [{ type: "text", text }];
    seen.stops.push((await peer.request(agent.session.prompt, { sessionId, prompt })).stopReason);
  }
});
await withAgent(
  (update) => void seen.replayed.push(update),
  (peer) => peer.request(agent.session.load, { sessionId, cwd, mcpServers: [] }),
);
console.log(JSON.stringify(seen));
