import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.framework.recipes.locks.Revoker;
import org.apache.curator.retry.ExponentialBackoffRetry;

/**
 * A Java service that takes Curator's locks as it is told, and answers each line with a line.
 *
 * <p>A line is "VERB KIND PATH [LOG]", where KIND is mutex, read or write.
 */
public final class CuratorPeer {
    private final CuratorFramework client;
    private final Map<String, InterProcessMutex> held = new HashMap<>();

    private CuratorPeer(CuratorFramework client) {
        this.client = client;
    }

    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var retry = new ExponentialBackoffRetry(100, 3);
        try (CuratorFramework client = CuratorFrameworkFactory.newClient(arguments[0], retry)) {
            client.start();
            var peer = new CuratorPeer(client);
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                System.out.println(peer.obey(line.split(" ")));
            }
        }
    }

    private String obey(String[] words) throws Exception {
        String kind = words[1];
        String path = words[2];
        InterProcessMutex lock = switch (kind) {
            case "read" -> new InterProcessReadWriteLock(client, path).readLock();
            case "write" -> new InterProcessReadWriteLock(client, path).writeLock();
            default -> new InterProcessMutex(client, path);
        };
        switch (words[0]) {
            case "try" -> {
                if (!lock.acquire(0, TimeUnit.MILLISECONDS)) {
                    return "busy";
                }
                lock.release();
                return "free";
            }
            case "lock" -> {
                lock.makeRevocable(revoked -> System.out.println("revoked"));
                lock.acquire();
                held.put(path, lock);
            }
            case "unlock" -> held.remove(path).release();
            case "revoke" -> Revoker.attemptRevoke(client, lock.getParticipantNodes().iterator().next());
            case "contend" -> contend(lock, kind, Path.of(words[3]));
            default -> throw new IllegalArgumentException(words[0]);
        }
        return "done";
    }

    /** Does what the test's own contenders do: appends a mark on entering and another on leaving. */
    private static void contend(InterProcessMutex lock, String kind, Path log) throws Exception {
        boolean reads = kind.equals("read");
        for (int round = 0; round < 100; round++) {
            lock.acquire();
            Files.writeString(log, reads ? "(j" : "[j", StandardOpenOption.APPEND);
            Thread.sleep(1);
            Files.writeString(log, reads ? ")" : "]", StandardOpenOption.APPEND);
            lock.release();
        }
    }
}
