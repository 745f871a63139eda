<?php

declare(strict_types=1);

namespace Donegate;

require_once __DIR__ . '/journal.php';

/**
 * Starts PHPUnit again, with a JUnit report. It takes a second process because PHPUnit tells of a
 * file that does not load only by its output and its exit status.
 */
final class Command
{
    private Journal $journal;
    /** @var list<string> PHP, its options and the script. */
    private array $program;
    /** @var list<string> */
    private array $arguments;

    /** @param list<string> $argv */
    public function __construct(array $argv)
    {
        $this->journal = new Journal();
        $this->arguments = array_slice($argv, 1);
        $words = explode("\0", substr((string) file_get_contents('/proc/self/cmdline'), 0, -1));
        $this->program = [PHP_BINARY, ...array_slice($words, 1, count($words) - count($argv))];
    }

    public function run(): int
    {
        $this->journal->add('start', ['runner' => 'phpunit']);
        $report = "{$this->journal->run}.junit";
        $this->arguments = array_values(preg_grep('~^--stop-on-~', $this->arguments, PREG_GREP_INVERT));
        [$usersReport, $copy] = $this->readSettings();
        $usersReport = $this->take('--log-junit') ?? $usersReport;
        $filter = $this->take('--filter') ?? self::filter();
        $options = ['--log-junit', $report, ...($filter === null ? [] : ['--filter', $filter])];

        [$status, $output] = $this->execute([...$this->program, ...$options, ...$this->arguments]);

        if ($copy !== null) {
            unlink($copy);
        }
        if ($usersReport !== null && is_file($report)) {
            is_dir(dirname($usersReport)) || mkdir(dirname($usersReport), 0777, true);
            copy($report, $usersReport);
        }
        is_file($report) && unlink($report);
        if ($status !== 0 && !$this->journal->hasEnded()) {
            $this->journal->error(null, $output);
            $this->journal->add('end', ['complete' => true]);
        }
        return $status;
    }

    /** Removes an option from the arguments, and returns its value. */
    private function take(string ...$names): ?string
    {
        foreach ($this->arguments as $at => $word) {
            [$name, $value] = explode('=', $word, 2) + [1 => null];
            if (in_array($name, $names, true)) {
                $taken = array_splice($this->arguments, $at, $value === null ? 2 : 1);
                return $value ?? $taken[1] ?? '';
            }
        }
        return null;
    }

    /**
     * No option undoes `stopOnFailure`, so such settings are replaced by a copy beside them.
     *
     * @return array{?string, ?string} The JUnit report that they ask for, and the copy.
     */
    private function readSettings(): array
    {
        $named = $this->take('-c', '--configuration');
        $place = $named ?? '.';
        $files = [$place, "$place/phpunit.xml", "$place/phpunit.dist.xml", "$place/phpunit.xml.dist"];
        $file = current(array_filter($files, 'is_file'));
        [$report, $copy, $settings] = [null, null, new \DOMDocument()];
        if ($file && !in_array('--no-configuration', $this->arguments, true) && @$settings->load($file)) {
            $own = $this->journal->inProject((string) realpath($file));
            $own === null || $this->journal->add('support', ['file' => $own]);
            $search = new \DOMXPath($settings);
            $report = $search->evaluate('string(//logging/junit/@outputFile | //log[@type="junit"]/@target)') ?: null;
            $report = $report === null || $report[0] === '/' ? $report : dirname($file) . "/$report";
            foreach ($search->query('/phpunit/@*[starts-with(name(), "stopOn") and . != "false"]') as $stop) {
                $stop->value = 'false';
                $copy = dirname((string) realpath($file)) . '/.donegate-' . getmypid() . '.xml';
            }
            $copy = $copy !== null && @$settings->save($copy) ? $copy : null;
        }
        if (($copy ?? $named) !== null) {
            array_unshift($this->arguments, '--configuration', $copy ?? $named);
        }
        return [$report, $copy];
    }

    /** PHPUnit's filter sees no paths, so each wanted id must name a class or a method. */
    private static function filter(): ?string
    {
        $names = [];
        foreach (is_file(__DIR__ . '/filter') ? file(__DIR__ . '/filter', FILE_IGNORE_NEW_LINES) : [] as $part) {
            $shapes = '~(?|\.php::(\w+(?:::\w+)?)|(\w+Test)\.php$|^(\w+::\w+|test[A-Z_]\w*|\w+Test)(?:$|\[))~';
            if (!preg_match($shapes, $part, $found)) {
                return null;
            }
            $names[] = $found[1];
        }
        return $names === [] ? null : '/' . implode('|', $names) . '/';
    }

    /**
     * @param list<string> $command
     * @return array{int, string} The exit status, and the end of the output.
     */
    private function execute(array $command): array
    {
        putenv("DONEGATE_PHPUNIT={$this->journal->run}");
        putenv('DONEGATE_INSIDE_TEST=1');
        $process = proc_open($command, [1 => ['pipe', 'w'], 2 => ['pipe', 'w']], $pipes);
        array_map(fn ($pipe): bool => stream_set_blocking($pipe, false), $pipes);
        $output = '';
        // A server that a test leaves behind holds the pipes open, so their end is not waited for.
        do {
            [$ready, $none] = [$pipes, null];
            @stream_select($ready, $none, $none, 0, 100000);
            $state = proc_get_status($process);
            foreach ($pipes as $number => $pipe) {
                $text = (string) stream_get_contents($pipe);
                file_put_contents("php://fd/$number", $text);
                $output = substr($output . $text, -4000);
            }
        } while ($state['running']);
        return [$state['signaled'] ? 128 + $state['termsig'] : $state['exitcode'], $output];
    }
}
