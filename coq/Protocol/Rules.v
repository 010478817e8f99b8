(** The rules by which a proof learns about events. Each gives alternatives, of which one must hold.
    In them the positions [new] and [other] stand for events that the rule brings in, and [old i] for
    the event [i] of the proof so far. Mirrored by [cuq_lsp/prove/protocols/rules.py]. *)

From Coq Require Import ZArith Bool List FMapPositive.
From Cuq Require Import Kernel.Execution Proof.Generator Proof.Pairs.
From Cuq Require Export Protocol.Results Protocol.History Protocol.Logic.
Import ListNotations.

Inductive selector := Marked (marks : list mark) | Writing (b : buffer) | InWarp.

(** These say nothing here. They hold once the threads have come to rest: see [Progress/Waits.v]. *)
Inductive resting_rule :=
| Final (i : nat) (block rank : term)
| Standing (i : nat)
| Recent (last i : nat)
| Closing (last i : nat)
| Lasting (r : nat)
| Undisturbed (w r source : nat)
| Alone (r source r' source' : nat)
| Counted (r : nat) (marks : list mark) (rank each : term).

Inductive rule :=
| Cases (condition : term)
| Launching (i : nat)
| Running (i : nat)
| Describe (i : nat) (which : selector)
| Alike (i j : nat) (about : list term)
| Ordered (i j : nat) (marks : list mark)
| Latest (i : nat) (m : mark)
| Source (r : nat)
| Since (r : nat) (condition : term)
| Relay (i j l : nat)
| Successor (a b source source' : nat)
| NotStale (w r source : nat)
| Tally (last : nat) (direction : Z) (stride number limit wanted : term)
| NoWrap (i : nat) (s : site)
| Onward (w i j : nat)
| HandOver (w first write read last : nat)
| Partner (w i : nat) (s : site) (rank : term)
| Serial (v w f g : nat)
| Unchanged (r r' : nat)
| Neighbour (w a i : nat) (what : collective) (marks : list mark) (rank : term)
| Received (a i : nat) (s : site) (x : register) (m : mark)
| AtRest (r : resting_rule).

Definition new : nat := 0.
Definition other : nat := 1.
Definition old (i : nat) : nat := S (S i).

(** A statement about the event at position 0 and, from 1 on, those of the proof so far. *)
Definition applied (i : nat) : term -> term := relocate (fun j => match j with O => i | S j => old j end).

Local Open Scope term_scope.

Definition is (p : property) (i : nat) : term := Is p i i.
Definition same (q : quantity) (i j : nat) : term := Of q i = Of q j.

Definition same_thread i j := same BlockNumber i j /\ same Rank i j.
Definition same_event i j := same_thread i j /\ same Index i j.
Definition before i j := same_thread i j /\ Of Index i < Of Index j.
Definition not_after i j := same_thread i j /\ Of Index i <= Of Index j.
Definition sooner i j := Of Time i < Of Time j.
Definition early i := Of Time i < Of Horizon i.
Definition bears (m : mark) i := Of Mark i = Num (Zpos m).
Definition atomic i := is Reads i /\ is Writes i.

Definition same_place i j :=
  same Space i j /\ same BufferNumber i j /\
  (Of Space i < Num 1 \/ same BlockNumber i j) /\ (Of Space i < Num 2 \/ same Rank i j).

Definition same_cell i j := same_place i j /\ same Offset i j /\ same Width i j.

Definition overlaps i j :=
  same_place i j /\ Of Offset i < Of Offset j + Of Width j /\ Of Offset j < Of Offset i + Of Width i.

Definition reaches i j := Num 1 < Of Reach i \/ Num 0 < Of Reach i /\ same BlockNumber i j.

(** Two accesses of one cell, or fences, are morally strong if this holds and they are distinct. *)
Definition mutual i j := reaches i j /\ reaches j i \/ same_thread i j.

(** Two events race, and none do before them. *)
Definition first_race i j : list term :=
  [~ same_thread i j; overlaps i j; is Writes i \/ is Writes j; ~ (same_cell i j /\ mutual i j);
   ~ Is Precedes i j; ~ Is Precedes j i; Of Time i <= Of Horizon i; Of Time j <= Of Horizon j].

Definition in_buffer (b : buffer) i :=
  let like q := Of q i = Num (of_action q (Accessed 1%positive Read Weak b 0 0 0 0)) in like Space /\
    like BufferNumber.

Definition starts_as i (c : initially) :=
  let offset := match cell_offset c with
                | Some offset => Of Offset i = Num offset
                | None => Of Offset i mod Num (cell_width c) = Num 0
                end in
  in_buffer (Global (cell_buffer c)) i /\ Of Width i = Num (cell_width c) /\ offset ==>
  Of Value i = Num (cell_value c mod 2 ^ (8 * cell_width c)).

(** If [r] reads from [w] and this holds, it gets all of its value from there. *)
Definition whole_source w r := same_cell w r /\ (mutual w r \/ Is Precedes w r \/ ~ is Writes r).

Definition supplied w r : list term :=
  [is Writes w; overlaps w r; sooner w r;
   whole_source w r ==> Is Feeds w r /\ Of Written w = Of Value r /\ (mutual w r ==> Is Observes w r)].

Definition continues w r := is Reads w /\ same_cell w r /\ mutual w r.

Definition in_chain i last : list term :=
  [is Reads i; is Writes i; same_cell i last; same_event i last \/ Is Observes i last /\ sooner i last].

Definition traceable r := is Reads r /\ early r /\ Num 0 < Of Width r.

Definition release_by first write :=
  is Releases first /\ is Writes write /\ Num 0 < Of Reach write /\
  (same_event first write \/ before first write /\ is Fences first).

Definition acquire_by read last :=
  is Acquires last /\ is Reads read /\ Num 0 < Of Reach read /\ ~ is Reduces read /\
  (same_event read last \/ before read last /\ is Fences last).

Definition selected (which : selector) i : term :=
  match which with
  | Marked marks => any_of (map (fun m => bears m i) marks)
  | Writing b => is Writes i /\ in_buffer b i
  | InWarp => Num 0 < Of Collective i
  end.

Definition selects (which : selector) (a : action) : bool :=
  match which with
  | Marked marks => existsb (fun m => of_action Mark a =? Zpos m)%Z marks
  | Writing b =>
      let like q := (of_action q a =? of_action q (Accessed 1%positive Read Weak b 0 0 0 0))%Z in
      true_of_action Writes a && like Space && like BufferNumber
  | InWarp => (0 <? of_action Collective a)%Z
  end.

Definition is_meeting (s : stmt) : bool := match s with Meet _ _ _ _ _ _ => true | _ => false end.

Definition fixed_quantities : list quantity := [Mark; Space; BufferNumber; Width; Reach; Collective].
Definition fixed_properties : list property := [Reads; Writes; Reduces; Fences; Acquires; Releases; Serialises].

Definition equals (q : quantity) i (e : option expr) : list term :=
  match e with Some e => [Of q i = Within i e] | None => [] end.

Definition written_term (s : stmt) (after : terms) : option expr :=
  match s with Store _ a e | Update _ _ a e _ => term_of after (Wrap (8 * width a) false e) | _ => None end.

Definition warp_operands (d : description) i : list term :=
  match statement d with
  | Meet _ _ (Some mask) _ _ lane =>
      equals Mask i (term_of (earlier d) mask) ++ equals Lane i (term_of (earlier d) lane)
  | _ => []
  end.

(** All that the generator knows of an event that fits the description [d]. *)
Definition fits_description (d : description) i : list term :=
  let a := sample (statement d) in
  let in_step := two_states (known (later d)) (earlier d) (Const 0) in
  map (fun q => Of q i = Num (of_action q a)) fixed_quantities ++
  map (fun p => is p i = Num (Z.b2z (true_of_action p a))) fixed_properties ++
  equals Offset i (in_step (offset_term (statement d))) ++
  equals Value i (in_step (value_term (statement d))) ++
  equals Written i (written_term (statement d) (match statement d with Store _ _ _ => earlier d |
    _ => known (later d) end)) ++
  warp_operands d i ++
  flat_map (fun '(key, e) => match key with
                             | xI xH => equals Index i (Some e)
                             | xI g => equals (Ghost g) i (Some e)
                             | _ => []
                             end) (PositiveMap.elements (earlier d)) ++
  map (Within i) (facts (later d)).

(** * Warp operations *)

Definition same_group i j := same Collective i j /\ same Mask i j.
Definition has_bit (bits rank : term) := Op OShr bits (rank mod Num 32) mod Num 2 = Num 1.
Definition warp_number (rank : term) := Op ODiv rank (Num 32).
Definition visits_to (marks : list mark) i := fold_right (fun m => Op OAdd (Of (Ghost (visits m)) i)) (Num 0) marks.

(** What arrival [a], which [i] follows, gets from arrival [b] at the same meeting. *)
Definition exchanged (what : collective) w a i b : list term :=
  let vote (chosen : nat -> term) (alike : term) :=
    [Num 0 <= Of Result a; Of Result a < Num (2 ^ 32); chosen a ==> has_bit (Of Result a) (Of Rank a);
     chosen b ==> has_bit (Of Result a) (Of Rank b); is Departs b /\ alike ==> same Result b a] in
  match what with
  | CSync => [Is Precedes w b ==> Is Precedes w i]
  | CShuffle => [Of Lane a = Of Rank b mod Num 32 ==> Of Result a = Of Value b]
  | CBallot => vote (fun e => ~ Of Value e = Num 0) (Num 1)
  | CMatch => vote (same Value a) (same Value a b)
  | _ => []
  end.

Section Rules.
  Variable k : kernel.
  Variable descriptions : list description.
  (** The sites of the counters that are assumed not to wrap. *)
  Variable counters : list site.

  Definition at_launch r : list term := is Fresh r :: map (starts_as r) (starts_with k).

  Definition threads i := Within i (volume_term BlockDim).

  (** Behind the atomic operation [last] is a chain of them, each reading from the one before. If they
      bear distinct numbers below [limit], and none the [wanted] one, the chain is short. *)
  Definition tally last (direction : Z) (stride number limit wanted : term) : list (list term) :=
    let scaled q i := Num direction * Of q i in
    let short := scaled Value last <= scaled Value other + stride * (limit - Num 2) in
    let mine := applied new number in
    [[~ (atomic last /\ early last /\ Num 0 < Of Width last /\ Num 0 <= stride /\ Num 0 <= wanted /\
      wanted < limit)];
     short :: in_chain other last ++ at_launch other;
     short :: (~ continues new other) :: in_chain other last ++ supplied new other;
     (mine = wanted \/ mine < Num 0 \/ limit <= mine \/
      sooner new last /\ scaled Value new + stride < scaled Written new) :: in_chain new last;
     (~ same_event new other) :: (mine = applied other number) :: in_chain new last ++ in_chain other last].

  (** Going back along the chain of atomic operations behind [r], [other] is the last that meets the condition. *)
  Definition since r (condition : term) : list (list term) :=
    let found := applied other condition :: in_chain other r in
    [[~ (traceable r /\ is Writes r /\ applied r condition)];
     found ++ at_launch other;
     (~ (continues new other /\ applied new condition)) :: found ++ supplied new other].

  Definition latest i m : list (list term) :=
    [[Of (Ghost (stamp m)) i <= Num 0];
     [same BlockNumber new i; same Rank new i; bears m new; Of Index new < Of Index i; sooner new i;
      Of Index new + Num 1 = Of (Ghost (stamp m)) i;
      Of (Ghost (visits m)) new + Num 1 = Of (Ghost (visits m)) i;
      Of Offset new = Of (Ghost (last_offset m)) i; Of Value new = Of (Ghost (last_value m)) i]].

  Definition ordered i j (marks : list mark) : list term :=
    (before i j ==> sooner i j) ::
    flat_map (fun m =>
      let count := Of (Ghost (visits m)) in
      let last := Of (Ghost (stamp m)) in
      [not_after i j ==> count i <= count j /\ last i <= last j;
       before i j /\ bears m i ==> count i < count j /\ Of Index i < last j]) marks.

  (** The thread of this [rank] came to the barrier at [s] that the thread of [i] passed last, or returned. *)
  Definition partner w i s rank : list (list term) :=
    let passed := Of (Ghost (visits (barrier_at s))) in
    let is_partner := [same BlockNumber new i; Of Rank new = rank] in
    [[~ (Num 0 < passed i /\ Num 0 <= rank /\ rank < threads i)];
     is_partner ++ [bears (barrier_at s) new; passed new + Num 1 = passed i; sooner new i;
                    Is Precedes w new ==> Is Precedes w i];
     is_partner ++ [bears returning new; passed new < passed i; sooner new i]].

  (** Unless the [marks] are not just those of [a]'s group, the lane of this [rank] came to meet [a], or returned. *)
  Definition neighbour w a i (what : collective) (marks : list mark) rank : list (list term) :=
    let placed := [same BlockNumber new a; Of Rank new = rank; sooner new i] in
    let is_listed := selected (Marked marks) new in
    [[~ (Of Collective a = Num (collective_code what) /\ before a i /\ Num 0 <= rank /\ rank < threads a /\
         warp_number rank = warp_number (Of Rank a) /\ (Of Mask a = Num (Z.ones 32) \/ has_bit (Of Mask a) rank))];
     [same_group new a /\ ~ is_listed \/ ~ same_group new a /\ is_listed];
     placed ++ is_listed :: (visits_to marks new = visits_to marks a) :: exchanged what w a i new;
     placed ++ [bears returning new; visits_to marks new <= visits_to marks a]].

  (** If [a] is the last arrival at [s] before [i], which bears [m], then [x] still holds its result. *)
  Definition received a i s (x : register) (m : mark) : list (list term) :=
    let is_last := same_thread a i /\ Of Index a + Num 1 = Of (Ghost (stamp (warp_at s))) i in
    let holds d := match term_of (earlier d) (Var x) with
                   | Some e => [is_last ==> is Departs a /\ Of Result a = Within i e]
                   | None => []
                   end in
    if sole_writer s x (body k)
    then [~ bears m i] :: map holds (filter (fun d => marked m (sample (statement d))) descriptions)
    else [[]].

  Definition alternatives (r : rule) : list (list term) :=
    let lifted := relocate old in
    match r with
    | Cases condition => [[lifted condition]; [~ lifted condition]]
    | Launching i => [map (Within (old i)) (one_thread k)]
    | Running i =>
        let i := old i in
        [[Num 0 <= Of Rank i; Of Rank i < threads i;
          Num 0 <= Of BlockNumber i; Of BlockNumber i < Within i (volume_term GridDim);
          Num 0 <= Of Index i; Num 0 <= Of Time i]]
    | Describe i which =>
        [~ selected which (old i)] ::
        map (fun d => fits_description d (old i)) (filter (fun d =>
          selects which (sample (statement d))) descriptions)
    | Alike i j about => [[same_event (old i) (old j) ==> all_of (map (fun t =>
      applied (old i) t = applied (old j) t) about)]]
    | Ordered i j marks => [ordered (old i) (old j) marks]
    | Latest i m => latest (old i) m
    | Source r => [[~ traceable (old r) \/ all_of (at_launch (old r))]; supplied new (old r)]
    | Since r condition => since (old r) condition
    | Relay i j l => [[Is Observes (old i) (old j) /\ Is Observes (old j) (old l) ==> Is Observes (old i) (old l)]]
    | Successor a b source source' =>
        let '(a, b, source, source') := (old a, old b, old source, old source') in
        [[is Writes a /\ is Writes b /\ same_cell a b /\ early a /\ early b /\
          (is Fresh a /\ is Fresh b \/ Is Feeds source a /\ Is Feeds source' b /\
           same_event source source' /\ whole_source source a /\ whole_source source' b) ==>
          same_event a b]]
    | NotStale w r source =>
        let '(w, r, source) := (old w, old r, old source) in
        [[is Writes w /\ same_cell w r /\ Is Precedes w r /\ ~ same_event w r ==>
          ~ is Fresh r /\
          ~ (Is Feeds source r /\ (Is Observes source w \/ Is Precedes source w /\ ~ same_event source w))]]
    | Tally last direction stride number limit wanted =>
        tally (old last) direction (lifted stride) number (lifted limit) (lifted wanted)
    | NoWrap i s =>
        if existsb (Pos.eqb s) counters
        then [[bears (operation_at s) (old i) ==> Of Value (old i) <= Of Written (old i)]]
        else [[]]
    | Onward w i j =>
        let '(w, i, j) := (old w, old i, old j) in
        [[(same_event w i \/ Is Precedes w i) /\ not_after i j \/ Is Observes w i /\
          before i j ==> Is Precedes w j]]
    | HandOver w first write read last =>
        let '(w, first, write, read, last) := (old w, old first, old write, old read, old last) in
        [[Is Precedes w first /\ release_by first write /\ Is Observes write read /\ acquire_by read last /\
          mutual first last /\ (is Fences first \/ is Fences last \/ same_cell first last) ==> Is Precedes w last]]
    | Partner w i s rank => partner (old w) (old i) s (lifted rank)
    | Serial v w f g =>
        let '(v, w, f, g) := (old v, old w, old f, old g) in
        [[is Serialises f /\ is Serialises g /\ mutual f g /\ Is Precedes v f /\ Is Precedes w g ==>
          Is Precedes v g \/ Is Precedes w f]]
    | Unchanged r r' =>
        let '(r, r') := (old r, old r') in
        [[traceable r /\ traceable r' /\ same_cell r r' ==> same Value r r']; [is Writes new; same_place new r]]
    | Neighbour w a i what marks rank => neighbour (old w) (old a) (old i) what (nodup Pos.eq_dec marks) (lifted rank)
    | Received a i s x m => received (old a) (old i) s x m
    | AtRest _ => [[]]
    end.
End Rules.
