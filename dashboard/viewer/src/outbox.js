// Edits wait in the browser's storage until the server has them, so neither a reload nor an outage loses one.
import { say } from "./controls.js";

export function post(name, body) {
  return fetch(name, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });
}

export class Outbox {
  constructor(author) {
    this.prefix = `acinar-edit-v1 ${location.pathname} ${JSON.stringify(author)} `;
    this.sending = Promise.resolve();
    this.added = 0;
  }

  // One key an edit, because two tabs share the storage.
  get keys() {
    return Object.keys(localStorage).filter((key) => key.startsWith(this.prefix)).sort();
  }

  add(edit) {
    localStorage.setItem(`${this.prefix}${Date.now()} ${String(++this.added).padStart(6, "0")}`, JSON.stringify(edit));
    say("Saving…");
    return this.send();
  }

  send() {
    this.sending = this.sending.then(() => this.#sendAll()).catch(() => {
      say("NOT SAVED YET. Your changes are kept in this browser, and are sent when the server answers.", true);
    });
    return this.sending;
  }

  async #sendAll() {
    for (let key; (key = this.keys[0]); ) {
      const response = await post("regions", JSON.parse(localStorage.getItem(key)));
      if (!response.ok && response.status !== 422) throw new Error(response.statusText);
      localStorage.removeItem(key);
      if (!response.ok) say(await response.text(), true);
      else if ((await response.json()).conflict) say("Someone else changed that region too. Both versions are kept.", true);
      else if (!this.keys.length) say("Saved.");
    }
  }
}
