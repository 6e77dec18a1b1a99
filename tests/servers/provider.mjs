// Runs the oidc-provider package on loopback, as a real OpenID provider. Its arguments are its port and the client's
// return address. Before each request it reads settings.json in its folder, which has the accounts, and perhaps a way
// in which to spoil the ID token after the provider has made it. Each start makes a new signing key.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const find = createRequire(`${process.env.PACKAGES}/`).resolve;
const { default: Provider } = await import(find("oidc-provider"));
const jose = await import(find("jose"));

const [port, back] = process.argv.slice(2);
const settings = () => JSON.parse(readFileSync("settings.json"));
const newKey = async () => (await jose.generateKeyPair("RS256", { extractable: true })).privateKey;
const [key, kid] = [await newKey(), randomUUID()];

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    { client_id: "wloadctl", client_secret: "client-dummy", redirect_uris: [back] },
    { client_id: "public", token_endpoint_auth_method: "none", redirect_uris: [back] },
  ],
  jwks: { keys: [{ ...(await jose.exportJWK(key)), kid }] },
  cookies: { keys: [randomUUID()] },
  pkce: { required: () => true },
  claims: { email: ["email", "email_verified"], profile: ["groups"], staff: ["login", "teams"] },
  conformIdTokenClaims: settings().only_in_userinfo ?? false,
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...settings().accounts[sub] }) }),
});

let previous;
const signed = (claims, by = key, header = {}) =>
  new jose.SignJWT(claims).setProtectedHeader({ alg: "RS256", kid, ...header }).sign(by);
const spoilers = {
  "signed again": (claims) => signed(claims),
  expired: (claims) => signed({ ...claims, iat: claims.iat - 7200, exp: claims.iat - 3600 }),
  "wrongly signed": async (claims) => signed(claims, await newKey()),
  "signed with the client's secret": (claims) => signed(claims, Buffer.from("client-dummy"), { alg: "HS256" }),
  unsigned: (claims) => new jose.UnsecuredJWT(claims).encode(),
  "for another audience": (claims) => signed({ ...claims, aud: "another" }),
  "of another issuer": (claims) => signed({ ...claims, iss: "https://login.example.org" }),
  replayed: (claims) => signed({ ...previous, at_hash: claims.at_hash }),
  missing: () => undefined,
};

provider.use(async (context, next) => {
  await next();
  if (context.body?.id_token) {
    const [claims, spoil] = [jose.decodeJwt(context.body.id_token), spoilers[settings().spoil]];
    context.body.id_token = spoil ? await spoil(claims) : context.body.id_token;
    previous = claims;
  } else if (typeof context.body === "string") {
    context.body = context.body.replace(/@import url\(.*?\);/g, ""); // its pages would fetch a font from outside
  }
});
provider.listen(port, "127.0.0.1", () => console.log("listening"));
