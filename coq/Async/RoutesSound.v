(** If a route meets an obligation, its aim holds of real events ([argued]). *)

From Coq Require Import ZArith Bool List Relations Lia.
From Cuq Require Export Async.Routes.
Import ListNotations.
Local Open Scope positive_scope.
Local Open Scope Z_scope.

Lemma ranks_iff p r : In r (ranks_of p) <-> 0 <= r < 1024 /\ is_member p r = true.
Proof.
  unfold ranks_of. rewrite filter_In, in_map_iff. apply and_iff_compat_r. change 1024%nat with (Z.to_nat 1024). split.
  - intros (i & <- & ?%in_seq). lia.
  - exists (Z.to_nat r). rewrite in_seq. lia.
Qed.

Lemma membership_holds c v p r : holds c v (membership p r) <-> In (eval c v r) (ranks_of p).
Proof.
  unfold membership, is_member. rewrite ranks_iff. unfold is_member. autorewrite with formulas. cbn [eval].
  rewrite truth_spec.
  unfold holds, for_rank.
  rewrite (rename_eval _ c v (Context (fun _ => 0) (fun _ _ => 0)) (fun _ => eval c v r)) by now intros []. tauto.
Qed.

Definition has_offset (F : gate_family) (n : Z) : Prop :=
  lowest F <= n < beyond F /\ n mod stride F = lowest F mod stride F.
Definition in_family (F : gate_family) (g : gate) : Prop := gate_of g = family_kind F /\ has_offset F (gate_offset g).

Lemma within_holds c v F (V : fields) : holds c v (within F V) <-> has_offset F (eval c v (V offset)).
Proof.
  unfold within, has_offset. destruct (Z.eqb_spec (stride F) 1) as [-> |]; autorewrite with formulas;
    rewrite ?Z.mod_1_r; easy.
Qed.

Section Sound.
  Variables (A : asynchrony) (C : counting) (families : list gate_family) (k : kernel) (X : execution) (history :
    list event).
  Hypothesis runs_so : executes_asynchronously A X history k.
  Hypothesis converges : divergence_free k.
  Hypothesis counting_holds : Forall contradictory (counting_goals C k).

  Local Notation L := (launch_of X).
  Local Notation G := (graph_of X).
  Local Notation ds := (steps (counted_steps C k)).
  Local Notation passes := (passes (cluster_size A) X history).
  Local Notation c := (at_launch X).
  Let executed : executes X k := base_executes _ _ _ _ runs_so.

  Definition gate_value (g : gate) (phase : Z) : expr -> Z :=
    eval c (fun x => match x with xH => owner g | xO _ => gate_offset g | xI _ => phase end).

  Definition takes_part (g : gate) (phase : Z) (p : part) : bool := truth (gate_value g phase (active p)).

  (** [s] is the signal that the thread of rank [r] in the part gives for that phase. *)
  Definition occupies (s : event) (g : gate) (phase : Z) (p : part) (r : Z) : Prop :=
    selects C (part_stream p) (shape_at X s) = true /\ block (thread_of s) = gate_value g phase (part_block p) /\
    rank (thread_of s) = r + gate_value g phase (part_shift p) /\
    count C X (part_stream p) s = gate_value g phase (part_count p).

  (** If it is a wait, it has waited for every signal of the phase that it claims. *)
  Definition supplied (w : event) : Prop :=
    forall F g p r, In F families -> in_family F g -> gate_at X w = Some g -> does is_wait (shape_at X w) = true ->
      0 <= phase_of C X w -> In p (parts F) -> In r (ranks_of p) -> takes_part g (phase_of C X w) p = true ->
      exists s, passes s w /\ occupies s g (phase_of C X w) p r.

  Lemma at_gate_eval v (V : fields) e g term : gate_at X e = Some g ->
    (forall f, In f [BlockNumber; peer; offset; Phase] -> eval c v (V f) = profile C X e f) ->
    eval c v (at_gate V term) = gate_value g (phase_of C X e) term.
  Proof.
    intros (_ & Owner & Offset)%gate_inverse Shown. apply with_variables_eval.
    intros []; unfold owner_in; cbn [eval apply_binary]; rewrite !Shown by (cbn; tauto); now symmetry.
  Qed.

  Variables (O : obligation) (e0 e1 : event) (v0 v1 : valuation).
  Hypotheses (first_fits : fits_step C X e0 (first_step O) v0) (second_fits : fits_step C X e1 (second_step O) v1).

  Definition is_origin (is_first : bool) (o : event) : Prop := if is_first then o = e0 else mutual O = true /\ o = e1.

  Hypothesis waits_supplied : forall tag o w, is_origin tag o -> leads A X history false w o -> supplied w.

  Local Notation leads := (leads A X history (causal O)).

  (** * One move *)

  Definition near (p : event) : valuation :=
    fun x => match x with
             | y~0 => profile C X p (decode y) | y~0~1 => profile C X e0 (decode y) | y~1~1 => profile C X e1 (decode y)
             | _ => 0%Z
             end%positive.

  Lemma left_eval p f : eval c (near p) (left_fields f) = profile C X p f.
  Proof. cbn [left_fields eval near]. now rewrite decode_encode. Qed.

  Definition found (l : leg) (p e : event) : Prop :=
    let value := eval c (near p) in
    block (thread_of e) = value (to_block l) /\ rank (thread_of e) = value (to_rank l) /\
    (selects C (leg_stream l) (shape_at X e) = true /\ count C X (leg_stream l) e = value (to_count l) /\
       (if by_waiting l then passes e p else if may_return l then base_cause G e p else po G e p) \/
     may_return l = true /\ shape_at X e = Returning /\ count C X (leg_stream l) e <= value (to_count l)).

  Lemma leg_finds m p : let l := leg_of A families m in
    happens G p -> departs l (shape_at X p) = true -> (by_waiting l = true -> supplied p) ->
      holds c (near p) (condition l) ->
    exists e, found l p e.
  Proof.
    intros l Happens. pose proof (happens_launched _ _ executed _ Happens) as (_ & Block & _). subst l. unfold found.
    destruct m as [g j | warp r | b r | i j r]; cbn [leg_of];
      [| | | destruct (nth_error families i) as [F|] eqn:Family;
        [cbn [option_map]; destruct (nth_error (parts F) j) as [q|] eqn:Part|]];
      cbn [departs by_waiting condition to_block to_rank to_count leg_stream may_return]; try discriminate;
      intros Departs Supplied; unfold below; autorewrite with formulas; rewrite ?within_holds, ?left_eval.
    - intros Range. destruct (count_found C X g _ p Range) as (e & Thread & ? & ? & ?). exists e. rewrite Thread.
      do 2 (split; [reflexivity|]). left. repeat split; eauto using selected_happens.
    - intros (Met & Rank & Warp & _).
      destruct (meeting_partner C k X executed warp p (Thread 0 (block (thread_of p)) (eval c (near p) r)))
        as (e & Thread & Found); try easy.
      { intros ->. apply holds_eq in Warp. cbn [eval apply_binary] in Warp. now rewrite left_eval in Warp. }
      exists e. rewrite Thread. cbn [eval apply_binary]. rewrite left_eval. cbn [profile given block rank]. tauto.
    - intros (Host & Rank & Cluster%holds_eq & _). cbn [eval apply_binary] in Cluster. rewrite left_eval in Cluster.
      destruct (cluster_partner A C X history p (Thread 0 (eval c (near p) b) (eval c (near p) r)))
        as (e & Thread & Found); try easy; [apply runs_so|].
      exists e. rewrite Thread. cbn [profile given block rank]. tauto.
    - intros (Range & Phase & Member%membership_holds & Active & _).
      apply andb_prop in Departs as [Waits Kind%is_kind_iff].
      assert (Gate : gate_at X p = Some (gate_of_kind X p (family_kind F))) by now rewrite gate_shape, Kind.
      destruct (Supplied eq_refl F _ q _ (nth_error_In _ _ Family) (conj eq_refl Range :
        in_family F (gate_of_kind X p _))
        Gate Waits Phase (nth_error_In _ _ Part) Member) as (e & Passes & Occupies).
      { apply truth_spec. now rewrite <- (at_gate_eval (near p) left_fields _ _ _ Gate) by (intros; apply left_eval). }
      exists e. cbn [eval apply_binary]. rewrite !(at_gate_eval _ _ _ _ _ Gate) by (intros; apply left_eval).
      unfold occupies in Occupies. tauto.
  Qed.

  (** * One hop *)

  (** [Q] holds of [e] or, if that is a deferred signal, of a wait for it. *)
  Definition anchored (Q : event -> Prop) (e : event) : Prop :=
    if does is_deferred (shape_at X e) then exists w, passes e w /\ orders_with X acquiring w w /\ Q w else Q e.

  Definition through_fence (o e : event) : Prop :=
    exists p, is_guard A O (shape_at X p) = true /\ leads_or_is A X history (causal O) e p /\ leads p o /\
      (block (thread_of p) = block (thread_of e0) \/ block (thread_of p) = block (thread_of e1)).

  Lemma through_fence_earlier o e f : leads e f -> through_fence o f -> through_fence o e.
  Proof.
    intros Leads (p & ? & Before & ?). exists p. split; [assumption|]. split; [right | assumption].
    destruct Before as [<- |]; eauto using leads_trans.
  Qed.

  Lemma anchored_here (Q : event -> Prop) e : (forall a b, leads a b -> Q b -> Q a) ->
    does is_deferred (shape_at X e) && causal O = false -> anchored Q e -> Q e.
  Proof.
    unfold anchored. destruct (does _ _); [| easy]. cbn. intros Closed InTime (w & Passes%passes_leads & _ & ?).
    rewrite InTime in Closed. eauto.
  Qed.

  Definition leads_to (o : event) (S : slot) (e : event) : Prop :=
    selects C (its_stream S) (shape_at X e) = true /\ anchored (fun e => leads e o) e /\
    (fenced S = true -> anchored (through_fence o) e) /\
    (precedes S <> Passing -> exists p, po G e p /\ shape_at X p = precedes S /\ leads p o).

  Definition lawful (S : slot) (e : event) : Prop :=
    happens G e /\ its_shape S = shape_at X e /\
    exists o, is_origin (to_first S) o /\ if starts S then e = o /\ fenced S = false else leads_to o S e.

  Lemma carried_on l p e : happens G p -> found l p e ->
    carries C O l (shape_at X e) (shape_at X p) (block (thread_of e) =? block (thread_of p)) = true ->
    if does is_deferred (shape_at X e) then by_waiting l = true /\ passes e p /\ orders_with X acquiring p p
      else leads e p.
  Proof.
    intros Happens (_ & _ & Found) [Selected Carries]%andb_prop.
    destruct Found as [(_ & _ & Link) | (_ & Returns & _)].
    2: { rewrite Returns in Selected. now do 4 try destruct (leg_stream l) as [g | g |] || destruct g as [g | g |]. }
    destruct (does is_deferred _) eqn:Deferred; [| apply prompt_shape in Deferred];
      destruct (by_waiting l); try discriminate;
        [| | destruct (may_return l); [apply base_leads | apply po_leads]; assumption].
    - repeat split; [assumption|]. apply (orders_sound _ _ executed); [assumption | now rewrite Z.eqb_refl].
    - destruct (causal O); [| now apply passes_leads]. apply andb_prop in Carries as [Releases Acquires].
      rewrite Z.eqb_sym in Acquires. apply t_step. right. exists e, p.
      repeat split; auto; apply (orders_sound _ _ executed); eauto using selected_happens.
  Qed.

  Definition sets_scene (v : valuation) : Prop :=
    shows C X v first (Filling e0 v0) /\ shows C X v second (Filling e1 v1).

  Lemma placed_eval v P y term : sets_scene v -> shows C X v P y ->
    eval c v (placed P term) = eval c (near (its_event y)) term.
  Proof.
    intros [First Second] Left. apply with_variables_eval.
    intros [[] | |]; try reflexivity;
      [apply (visible_eval _ _ _ _ _ Second) | apply (visible_eval _ _ _ _ _ First) | now apply visible_eval].
  Qed.

  Lemma proviso_holds l P p e : its_shape P = shape_at X p -> found l p e ->
    holds c (near p) (proviso A C O l P (shape_at X e)) -> carries C O l (shape_at X e) (shape_at X p) true = true ->
    carries C O l (shape_at X e) (shape_at X p) (block (thread_of e) =? block (thread_of p)) = true /\
    (is_guard A O (shape_at X e) = true -> block (thread_of e) = block (thread_of e0) \/
      block (thread_of e) = block (thread_of e1)).
  Proof.
    unfold proviso. intros -> (Block & _) [Scope Fence]%both_holds Carries. rewrite Carries in Scope. split.
    - destruct (Z.eqb_spec (block (thread_of e)) (block (thread_of p))) as [| Other]; [assumption|].
      destruct (carries _ _ _ _ _ false); [reflexivity|]. apply holds_eq in Scope. destruct Other.
      now rewrite Block, Scope.
    - intros Guard. rewrite Guard in Fence. autorewrite with formulas in Fence. now rewrite Block.
  Qed.

  Lemma leaving_lawful l P p : lawful P p -> may_leave O l P = true -> exists o, is_origin (to_first P) o /\
    if starts P then p = o /\ fenced P = false /\ by_waiting l = false
    else leads p o /\ (fenced P = true -> through_fence o p).
  Proof.
    intros (_ & Shape & o & Origin & Before) [Leaves%negb_true_iff _]%andb_prop. exists o. split; [assumption|].
    destruct (starts P); [easy|]. rewrite Shape in Leaves. destruct Before as (_ & Leads & Fence & _).
    split; [revert Leads; apply (anchored_here (fun e => leads e o)) | intros ?%Fence; apply anchored_here];
      eauto using leads_trans, through_fence_earlier.
  Qed.

  Lemma arrival_lawful l P p e number : lawful P p -> may_leave O l P = true -> found l p e -> happens G e ->
    holds c (near p) (proviso A C O l P (shape_at X e)) -> carries C O l (shape_at X e) (its_shape P) true = true ->
    lawful (new_slot A O l P number (shape_at X e)) e.
  Proof.
    intros Lawful (o & Origin & Here)%(leaving_lawful _ _ _ Lawful) Found Real Proviso Carries.
    destruct Lawful as (Happens & Shape & _). rewrite Shape in Carries.
    destruct (proviso_holds _ _ _ _ Shape Found Proviso Carries) as [Link%(carried_on _ _ _ Happens Found) Beside].
    do 2 (split; [easy|]). exists o. split; [assumption|]. apply andb_prop in Carries as [Selected _].
    unfold leads_to, anchored. cbn [new_slot starts its_stream fenced precedes]. split; [assumption|].
    rewrite <- and_assoc. split.
    - destruct (does is_deferred (shape_at X e)) eqn:Deferred.
      + destruct Link as (Waits & Passes & Acquires). destruct (starts P); [intuition congruence|].
        replace (is_guard A O (shape_at X e)) with false
          by (unfold is_guard; now destruct (spanned O), (shape_at X e) as [| ? [] | | | |]).
        rewrite orb_false_r. destruct Here. split; [| intros Fenced]; eauto 6.
      + assert (Leads : leads e o) by (destruct (starts P), Here; [congruence | eauto using leads_trans]).
        split; [assumption|]. intros [Fenced | Guard]%orb_prop; [| exists e; unfold leads_or_is; auto].
        destruct (starts P), Here; [intuition congruence | eauto using through_fence_earlier].
    - destruct Found as (_ & _ & Found), (starts P), (by_waiting l), (may_return l); try easy. intros _. exists p. cbn.
      intuition congruence.
  Qed.

  Lemma hop_finds m P p : let l := leg_of A families m in
    lawful P p -> may_leave O l P = true -> holds c (near p) (condition l) ->
    exists e d values, found l p e /\ In d (options C ds l) /\ fits_step C X e d values.
  Proof.
    intros l Lawful Leaves Condition. destruct (leaving_lawful _ _ _ Lawful Leaves) as (o & Origin & Here).
    destruct Lawful as (Happens & Shape & _). apply andb_prop in Leaves as [_ Departs]. rewrite Shape in Departs.
    destruct (leg_finds m p) as [e Found]; try assumption; fold l in Found || fold l.
    { destruct (starts P); [intuition congruence|]. intros _.
      eapply (waits_supplied _ _ _ Origin), leads_in_time, Here. }
    destruct (has_step C X k executed e counting_holds) as (d & values & Step & Fits).
    { destruct Found as (_ & _ & [[] | (_ & Returns & _)]);
        [eauto using selected_happens | apply shaped_happens; now rewrite Returns]. }
    exists e, d, values. split; [assumption|]. split; [| assumption]. apply filter_In. split; [assumption|].
    unfold shape_described. rewrite (step_shape _ _ _ _ _ Fits).
    destruct Found as (_ & _ & [[-> _] | (-> & -> & _)]); auto using orb_true_r.
  Qed.

  Lemma hop_facts_hold l (P N : slot) y e d values v : sets_scene v -> shows C X v P y ->
    shows C X v N (Filling e values) ->
    happens G (its_event y) -> found l (its_event y) e -> fits_step C X e d values -> its_shape N = shape_at X e ->
    Forall (holds c v) (hop_facts C l P N d).
  Proof.
    intros Scene Left New Happens (Block & Rank & Found) Fits Shape. pose proof (step_happens _ _ _ _ _ Fits).
    unfold hop_facts. rewrite !Forall_app, Shape.
    repeat apply conj; [| eapply block_facts_hold | eapply thread_facts_hold | eapply facts_of_hold
      | eapply constant_facts_hold | eapply constant_facts_hold]; try (eassumption || apply Scene).
    destruct (selects _ _ _) eqn:Selected; autorewrite with formulas; rewrite !(placed_eval _ _ _ _ Scene Left), !New;
      cbn [value_in its_event profile given]; [| intuition congruence].
    destruct Found as [| (_ & Returns & _)]; [tauto|]. rewrite Returns in Selected.
    now do 4 try destruct (leg_stream l) as [g | g |] || destruct g as [g | g |].
  Qed.

  (** * A whole route *)

  Definition world (w : nat -> filling) : valuation := valuation_of (fun i => value_in C X (w i)).

  Definition has_origins (w : nat -> filling) : Prop := w 0%nat = Filling e0 v0 /\ w 1%nat = Filling e1 v1.

  Lemma world_sets_scene w : has_origins w -> sets_scene (world w).
  Proof. unfold sets_scene. intros [<- <-]. split; apply slot_shown. Qed.

  Definition is_reached : Prop := exists v, sets_scene v /\ (Forall (holds c v) (supposed O) ->
    exists (S : slot) x, shows C X v S x /\ lawful S (its_event x) /\ starts S = false /\ holds c v (aim O S)).

  Definition extends (unused : nat) (w w' : nat -> filling) : Prop := forall i, (i < unused)%nat -> w' i = w i.

  (** What is known holds however the later slots are filled, unless the aim has been reached. *)
  Record on_course (w : nat -> filling) (slots : list slot) (unused : nat) (known : list expr) : Prop := {
    origins_kept : forall w', extends unused w w' -> has_origins w';
    slots_lawful : forall S, In S slots -> (slot_number S < unused)%nat /\ lawful S (its_event (w (slot_number S)));
    known_holds : forall w', extends unused w w' -> is_reached \/ Forall (holds c (world w')) known
  }.

  Lemma knowing w slots unused known more : on_course w slots unused known ->
    (forall w', extends unused w w' -> has_origins w' -> is_reached \/ Forall (holds c (world w')) more) ->
    on_course w slots unused (more ++ known).
  Proof.
    intros [Origins ? Known] More. split; try assumption. intros w' Extends. rewrite Forall_app.
    destruct (Known _ Extends), (More _ Extends); auto.
  Qed.

  Lemma deciding w slots unused known test value : on_course w slots unused known ->
    (forall w', extends unused w w' -> has_origins w' -> eval c (world w') test = value) ->
    value <> 0 /\ on_course w slots unused (test :: known) \/ on_course w slots unused (deny test :: known).
  Proof.
    intros Course Value. destruct (Z.eq_dec value 0); [right | left; split; [assumption|]];
      apply (knowing _ _ _ _ [_] Course);
      intros; right; autorewrite with formulas; unfold holds; now rewrite Value.
  Qed.

  Lemma below_eval unused w w' test : extends unused w w' ->
    eval c (world w') (of_slots_below unused test) = eval c (world w) (of_slots_below unused test).
  Proof.
    intros Same. unfold of_slots_below. set (look := fun x => if Nat.ltb (slot_of x) unused then Var x else Const 0).
    rewrite !(with_variables_eval X look _ (fun x => eval c (world w) (look x))); try reflexivity.
    intros x. unfold look. destruct (Nat.ltb_spec (slot_of x) unused) as [Below%Same |]; [| reflexivity]. clear - Below.
    revert w w' Below. induction x as [y IH | |]; intros w w' Below; [| cbn in *; congruence | reflexivity].
    apply (IH (fun i => w (S i)) (fun i => w' (S i)) Below).
  Qed.

  Lemma hop_on_course w slots unused known l P fills e d values : let p := its_event (w (slot_number P)) in
    let N := new_slot A O l P fills (shape_described d) in let w' i :=
      if Nat.eqb i fills then Filling e values else w i in
    on_course w slots unused known -> In P slots -> (unused <= fills)%nat -> may_leave O l P = true -> found l p e ->
    fits_step C X e d values -> holds c (near p) (proviso A C O l P (shape_described d)) ->
    let more := hop_facts C l P N d ++ known in
    if carries C O l (its_shape N) (its_shape P) true
    then on_course w' (N :: slots) (S fills) (deny (aim O N) :: more) else on_course w' slots (S fills) more.
  Proof.
    intros p N w' [Origins Slots Known] Listed Room Leaves Found Fits Proviso more.
    destruct (Slots _ Listed) as [Earlier Lawful].
    assert (Shape : shape_described d = shape_at X e) by apply Fits.
    assert (Old : forall i, (i < unused)%nat -> w' i = w i)
      by (intros; unfold w'; destruct (Nat.eqb_spec i fills); [lia | easy]).
    assert (Extends : forall later, extends (S fills) w' later -> extends unused w later /\
      later fills = Filling e values).
    { intros later Same. split; [intros i ?|]; rewrite Same by lia; [auto | unfold w'; now rewrite Nat.eqb_refl]. }
    assert (Course : on_course w' slots (S fills) more).
    { apply knowing; [split|].
      - intros later [? _]%Extends. auto.
      - intros U []%Slots. rewrite Old by assumption. split; [lia | assumption].
      - intros later [? _]%Extends. auto.
      - intros later [Same New]%Extends ?%world_sets_scene. right.
        apply (hop_facts_hold l P N (w (slot_number P)) e d values); try easy;
          [rewrite <- Same | rewrite <- New | apply Lawful];
          (apply slot_shown || assumption). }
    destruct (carries _ _ _ _ _ _) eqn:Carries; [| assumption].
    assert (New : lawful N e) by (cbn in Carries; unfold N; rewrite Shape in *; eapply arrival_lawful; eauto;
      apply Fits).
    apply (knowing _ _ _ _ [_]).
    - destruct Course. split; try assumption. intros U [<- |]; [| auto]. unfold w'. cbn [N new_slot slot_number].
      rewrite Nat.eqb_refl. auto.
    - intros later [_ Filled]%Extends ?%world_sets_scene. autorewrite with formulas.
      destruct (holds_decided c (world later) (aim O N)); [left | auto]. exists (world later). split; [assumption|].
      exists N, (later fills). split; [apply slot_shown | now rewrite Filled].
  Qed.

  Lemma follows_sound : forall r w slots unused known,
    on_course w slots unused known -> follows A C families ds O r slots unused known = true -> is_reached.
  Proof.
    fix IH 1. intros [why | test yes no | leaves fills m otherwise found_] w slots unused known Course; cbn [follows].
    - intros Refuted%refutes_goal_sound. now destruct (known_holds _ _ _ _ Course w) as [| []%Refuted].
    - intros [Yes No]%andb_prop.
      destruct (deciding _ _ _ _ (of_slots_below unused test) (eval c (world w) (of_slots_below unused test)) Course)
        as [[_ Now] | Now];
        [| exact (IH _ _ _ _ _ Now Yes) | exact (IH _ _ _ _ _ Now No)].
      intros. now apply below_eval.
    - destruct (find _ slots) as [P|] eqn:Find; [apply find_some, proj1 in Find | discriminate].
      set (l := leg_of A families m).
      intros [[[Room%Nat.leb_le Leaves]%andb_prop Otherwise]%andb_prop Each]%andb_prop.
      destruct (slots_lawful _ _ _ _ Course _ Find) as [Earlier Lawful]. set (goes := hop_condition A C ds O l P) in *.
      destruct (deciding _ _ _ _ (placed P goes) (eval c (near (its_event (w (slot_number P)))) goes) Course)
        as [[[Condition Provisos%all_holds]%both_holds Now] | Now]; [| | exact (IH _ _ _ _ _ Now Otherwise)].
      { intros w' Same ?%world_sets_scene. rewrite <- (Same _ Earlier).
        apply placed_eval; [assumption | apply slot_shown]. }
      destruct (hop_finds m _ _ Lawful Leaves Condition) as (e & d & values & Found & Option & Fits).
      rewrite Forall_map, Forall_forall in Provisos.
      pose proof (hop_on_course _ _ _ _ l P fills e d values Now Find Room Leaves Found Fits (Provisos _ Option))
        as Next.
      revert Each Option. fold l. generalize (options C ds l).
      induction found_ as [| rest others Rest]; intros [| d' more]; try easy.
      intros [This Others]%andb_prop [-> | Later]; [| exact (Rest _ Others Later)]. cbn zeta in Next, This.
      destruct (carries _ _ _ _ _ _); exact (IH _ _ _ _ _ Next This).
  Qed.

  Theorem argued r : meets A C families k ds O r = true -> is_reached.
  Proof.
    pose proof (step_happens _ _ _ _ _ first_fits) as Happens.
    pose proof (step_happens _ _ _ _ _ second_fits) as Happens'.
    apply (follows_sound r (fun i => if Nat.eqb i 0 then Filling e0 v0 else Filling e1 v1)), knowing; [split|].
    - intros w Same. split; apply Same; lia.
    - unfold origins, lawful, is_origin.
      intros U [<- | Second]; [| destruct (mutual O); [destruct Second as [<- | []] | easy]];
        cbn; repeat split; eauto; apply first_fits || apply second_fits.
    - intros w Same. right. destruct (world_sets_scene w) as [First Second]; [split; apply Same; lia|].
      unfold opening_facts. rewrite !Forall_app. repeat apply conj.
      + eapply block_facts_hold; eassumption.
      + now apply (thread_facts_hold _ _ _ executed _ _ _ First).
      + now apply (thread_facts_hold _ _ _ executed _ _ _ Second).
      + apply one_thread_holds; [apply executed|]. destruct (happens_launched _ _ executed _ Happens) as (_ & ? & ?).
        unfold launched. cbn. lia.
      + now apply (facts_of_hold _ _ _ _ _ First).
      + now apply (facts_of_hold _ _ _ _ _ Second).
      + eapply constant_facts_hold; eassumption.
    - intros w _ ?%world_sets_scene. destruct (holds_decided c (world w) (all (supposed O))) as [| Fails];
        rewrite all_holds in *; [auto | left]. now exists (world w).
  Qed.
End Sound.
