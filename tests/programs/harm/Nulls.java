// The JVM finds null pointers and a full stack by SIGSEGV. Crashes if given an argument.
public class Nulls {
  static int descend(int depth) { return descend(depth + 1) + 1; }

  public static void main(String[] arguments) throws Exception {
    int caught = 0;
    for (int i = 0; i < 20000; i++) {
      int[] values = i % 5000 == 4999 ? null : new int[1];
      try { caught += values[0]; } catch (NullPointerException error) { caught++; }
    }
    try { descend(0); } catch (StackOverflowError error) { caught++; }
    System.out.println(caught + " " + new ProcessBuilder("sh", "-c", "exit 3").start().waitFor());
    if (arguments.length > 0) {
      var field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
      field.setAccessible(true);
      ((sun.misc.Unsafe) field.get(null)).putInt(0, 0);
    }
  }
}
