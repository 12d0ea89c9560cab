declare module "*.bp" {
  const text: string;
  export default text;
}
