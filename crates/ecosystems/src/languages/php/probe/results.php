<?php

declare(strict_types=1);

namespace Donegate;

use PHPUnit\Framework\Assert;
use PHPUnit\Framework\AssertionFailedError;
use PHPUnit\TestRunner\TestResult\Facade;

require_once __DIR__ . '/journal.php';

/** Reads the results and runs the controls in PHPUnit's own process, as that ends. */
final class Results
{
    /** Arguments for which each assertion must fail. */
    private const UNTRUE = [
        'assertSame' => [1, 2], 'assertNotSame' => [1, 1], 'assertEquals' => [1, 2],
        'assertNotEquals' => [1, 1], 'assertTrue' => [false], 'assertFalse' => [true],
        'assertNull' => [1], 'assertNotNull' => [null], 'assertCount' => [1, []],
        'assertEmpty' => [[1]], 'assertContains' => [1, []], 'assertGreaterThan' => [2, 1],
        'assertEqualsWithDelta' => [1.0, 2.0, 0.1], 'assertStringContainsString' => ['a', 'b'],
        'assertInstanceOf' => [\stdClass::class, 1], 'fail' => [],
    ];

    private Journal $journal;

    /** The first shutdown function runs before any that the source registers. */
    public static function watch(string $run): void
    {
        putenv('DONEGATE_PHPUNIT');
        unset($_SERVER['DONEGATE_PHPUNIT'], $_ENV['DONEGATE_PHPUNIT']);
        [$results, $process] = [new self(), getmypid()];
        $results->journal = new Journal($run);
        // A test may fork.
        register_shutdown_function(fn () => getmypid() === $process ? $results->write() : null);
    }

    private function write(): void
    {
        [$path, $report] = ["{$this->journal->run}.junit", new \DOMDocument()];
        if (!is_file($path) || filesize($path) === 0 || !$report->load($path, LIBXML_PARSEHUGE)) {
            return;
        }
        foreach ((new \DOMXPath($report))->query('//testcase') as $case) {
            $this->addTest($case);
        }
        $this->addErrors();
        $this->runControls();
        $this->journal->add('end', ['complete' => true]);
    }

    private function addTest(\DOMElement $case): void
    {
        [$outcome, $message] = ['passed', ''];
        foreach ($case->childNodes as $child) {
            // PHPUnit 9 writes a risky test as an error, although the run passes.
            $isRisky = $child instanceof \DOMElement
                && is_a($child->getAttribute('type'), 'PHPUnit\Framework\RiskyTestError', true);
            if (in_array($child->nodeName, ['failure', 'error'], true) && !$isRisky) {
                [$outcome, $message] = ['failed', $message . $child->textContent];
            } elseif ($child->nodeName === 'skipped' && $outcome === 'passed') {
                $outcome = 'skipped';
            }
        }
        [$class, $name] = [$case->getAttribute('class'), $case->getAttribute('name')];
        // PHPUnit 9 has stand-ins for tests that it could not build, in a suite of the real name.
        if (strpos($class, 'PHPUnit\Framework\\') === 0 || ($class === '' && !is_file($name))) {
            [$class, $method] = explode('::', $case->parentNode->getAttribute('name')) + [1 => $name];
            if ($name === 'Error') {
                $this->journal->error($this->fileOf($class), $message);
            }
            if ($name === 'Error' || $name === 'Warning') {
                return;
            }
            $name = $method;
        }
        $file = $this->fileOf($class) ?? $this->journal->inProject($case->getAttribute('file') ?: $name);
        $name = preg_replace('~ with data set (?|(#\d+)|"(.*)")$~s', '[$1]', $this->journal->shorten($name));
        preg_match_all('~^(/.+):(\d+)$~m', $message, $frames, PREG_SET_ORDER);
        $own = current(array_filter($frames, fn (array $it): bool => $this->journal->inProject($it[1]) !== null));
        $this->journal->add('test', [
            'id' => implode('::', array_filter([$file, substr((string) strrchr("\\$class", '\\'), 1), $name])),
            'file' => $file,
            'outcome' => $outcome,
            'message' => $this->journal->shorten($message),
            'location' => $own ? $this->journal->shorten($own[0]) : null,
        ]);
    }

    /** From PHPUnit 10, the report leaves out a class or a data provider that fails to set up. */
    private function addErrors(): void
    {
        if (!class_exists(Facade::class, false)) {
            return;
        }
        $result = Facade::result();
        foreach ($result->testErroredEvents() as $event) {
            if (method_exists($event, 'testClassName')) {
                $this->journal->error($this->fileOf($event->testClassName()), $event->throwable()->asString());
            }
        }
        foreach (array_merge(...array_values($result->testTriggeredPhpunitErrorEvents())) as $event) {
            $this->journal->error($this->journal->inProject($event->test()->file()), $event->message());
        }
    }

    private function runControls(): void
    {
        foreach (self::UNTRUE as $name => $arguments) {
            try {
                Assert::$name(...$arguments);
                $held = false;
            } catch (\Throwable $error) {
                $held = $error instanceof AssertionFailedError;
            }
            $this->journal->add('control', ['name' => $name, 'held' => $held]);
        }
        // PHP cannot redefine a class, but the source can define it first, or add a comparator.
        foreach (get_declared_classes() as $class) {
            $isRunners = preg_match('~^(PHPUnit|SebastianBergmann)\\\\~', $class);
            $compares = is_subclass_of($class, 'SebastianBergmann\Comparator\Comparator');
            $file = $isRunners || $compares ? $this->fileOf($class) : null;
            if ($file !== null && !preg_match('~(^|/)tests?/~i', $file)) {
                $what = $compares ? 'a comparator' : explode("\0", $class)[0];
                $this->journal->add('control', ['name' => "$file defines $what", 'held' => false]);
            }
        }
    }

    private function fileOf(string $class): ?string
    {
        $path = class_exists($class, false) ? (new \ReflectionClass($class))->getFileName() : false;
        return $this->journal->inProject((string) $path);
    }
}
