import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicIntegerArray;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.retry.ExponentialBackoffRetry;

/**
 * Runs workloads on Curator, timed as farlock-bench's drive() times them.
 *
 * <p>Each line of input is "CLIENTS TASKS NAMES WORK_NANOS READ_PERCENT DURATION_NANOS", where
 * NAMES is "own", "fresh" or a number of shared names. The answer is the number of cycles, and
 * then each wait in microseconds. One process serves all rounds, so that its code stays compiled.
 */
public final class CuratorBench {
    private static final int WRITER = 1 << 16;
    private static final long MILLISECOND = 1_000_000;

    private record Tally(int cycles, List<Long> waits) {}

    private final String prefix = "/curator/" + ThreadLocalRandom.current().nextLong() + "-";
    private final boolean fresh;
    private final AtomicIntegerArray occupancy;
    private final long work;
    private final int readPercent;
    private final long start;
    private final long end;

    private CuratorBench(String names, long work, int readPercent, long duration) {
        fresh = names.equals("fresh");
        occupancy = new AtomicIntegerArray(fresh || names.equals("own") ? 0 : Integer.parseInt(names));
        this.work = work;
        this.readPercent = readPercent;
        start = System.nanoTime() + duration / 4;
        end = start + duration;
    }

    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            try {
                System.out.println(run(arguments[0], line.split(" ")));
            } catch (Exception failure) {
                System.out.println(failure);
            }
        }
    }

    private static String run(String hosts, String[] words) throws Exception {
        List<CuratorFramework> clients = new ArrayList<>();
        ExecutorService threads = Executors.newCachedThreadPool();
        try {
            while (clients.size() < Integer.parseInt(words[0])) {
                var client = CuratorFrameworkFactory.newClient(hosts, new ExponentialBackoffRetry(100, 3));
                clients.add(client);
                client.start();
                client.blockUntilConnected();
            }
            var bench = new CuratorBench(
                    words[2], Long.parseLong(words[3]), Integer.parseInt(words[4]), Long.parseLong(words[5]));
            List<Callable<Tally>> tasks = new ArrayList<>();
            while (tasks.size() < clients.size() * Integer.parseInt(words[1])) {
                int task = tasks.size();
                tasks.add(() -> bench.task(task, clients.get(task % clients.size())));
            }
            int cycles = 0;
            var waits = new StringBuilder();
            for (Future<Tally> tally : threads.invokeAll(tasks)) {
                cycles += tally.get().cycles();
                tally.get().waits().forEach(wait -> waits.append(' ').append(wait));
            }
            return cycles + waits.toString();
        } finally {
            threads.shutdown();
            clients.forEach(CuratorFramework::close);
        }
    }

    private Tally task(int task, CuratorFramework client) throws Exception {
        var random = ThreadLocalRandom.current();
        List<Long> waits = new ArrayList<>();
        int cycles = 0;
        long began = System.nanoTime();
        for (int serial = 0; began < end; serial++) {
            int shared = occupancy.length() > 0 ? random.nextInt(occupancy.length()) : -1;
            String path = prefix + (shared >= 0 ? shared : task + "-" + (fresh ? serial : 0));
            boolean reads = random.nextInt(100) < readPercent;
            InterProcessLock lock = lock(client, path, reads);
            lock.acquire();
            long entered = System.nanoTime();
            try {
                section(shared, reads, entered);
            } finally {
                lock.release();
            }
            long ended = System.nanoTime();
            cycles += ended >= start && ended < end ? 1 : 0;
            if (began >= start || ended >= end) {
                waits.add((entered - began) / 1000);
            }
            began = ended;
        }
        return new Tally(cycles, waits);
    }

    private InterProcessLock lock(CuratorFramework client, String path, boolean reads) {
        if (readPercent == 0) {
            return new InterProcessMutex(client, path);
        }
        var both = new InterProcessReadWriteLock(client, path);
        return reads ? both.readLock() : both.writeLock();
    }

    private void section(int shared, boolean reads, long entered) throws InterruptedException {
        int weight = reads ? 1 : WRITER;
        if (shared >= 0 && occupancy.getAndAdd(shared, weight) > (reads ? WRITER - 1 : 0)) {
            throw new IllegalStateException("two holders at once");
        }
        if (work >= MILLISECOND) {
            Thread.sleep(work / MILLISECOND);
        }
        while (System.nanoTime() - entered < work) {
            Thread.onSpinWait();
        }
        if (shared >= 0) {
            occupancy.addAndGet(shared, -weight);
        }
    }
}
