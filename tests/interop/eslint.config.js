import tseslint from "typescript-eslint";

export default [{ ignores: ["**/.venv"] }, ...tseslint.configs.strict];
